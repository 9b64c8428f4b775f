/* `sandq shell` and `sandq exec -i -t` run their program as a process in a session. */
#pragma once

#include "client/cli/command_line/invocation.h"

/* Returns a flag that was given and that a process cannot honour, or NULL. */
const char *interactive_conflicting_flag(const struct cli_invocation *invocation);

/* Runs the job's `argv` or `command`, and returns the exit code. */
int interactive_run(struct cli_invocation *invocation);
