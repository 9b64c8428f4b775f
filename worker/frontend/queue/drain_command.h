/* `sandq-worker drain`, which tells a worker to take nothing new. Both forms return the exit code. */
#pragma once

#include "common/config/settings.h"

/* `drain ID` blocks until Redis has the order. */
int drain_command(const struct settings *settings, const char *id);

/* `drain --wait` blocks until the worker that has the state folder has stopped. */
int drain_and_wait_command(const struct settings *settings);
