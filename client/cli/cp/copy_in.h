/* Copies local files into a session. A source of "-" is stdin. */
#pragma once

#include "client/cli/cp/copy.h"

void copy_in(struct copy *copy, const char *const *sources, size_t count, const char *destination);
