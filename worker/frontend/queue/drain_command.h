/* `sandq-worker drain ID`, which tells a worker through Redis to take nothing new. */
#pragma once

#include "common/config/settings.h"

/* Blocks until Redis has the order, and returns the exit code. */
int drain_command(const struct settings *settings, const char *id);
