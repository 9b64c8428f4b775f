/* `sandq shell` and `sandq exec -i -t`: a program that runs as a session's process, so that it can be talked
 * to. */
#pragma once

#include "client/cli/invocation.h"

/* A flag that was given and that only a job can honour, or NULL. */
const char *interactive_obstacle(const struct invocation *invocation);

/* Runs the job's `argv` or `command`, and returns the exit code. */
int interactive_run(struct invocation *invocation);
