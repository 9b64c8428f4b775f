/* How much memory a worker may promise to its running jobs. */
#pragma once

#include "common/config/settings.h"

int64_t memory_budget_mib(const struct settings *settings);
