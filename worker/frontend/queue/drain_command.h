/* `sandq-worker drain ID`. */
#pragma once

#include "common/config/settings.h"

/* Returns the exit code. */
int drain_command(const struct settings *settings, const char *id);
