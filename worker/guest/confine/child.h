/* The last steps of a subprocess's first process, whether the agent has forked it or the template has. */
#pragma once

#include "worker/guest/channel/messages.h"

/* The child's descriptors after the standard ones and the control socket. */
enum {
    FAILURE_FD = SUBPROCESS_CONTROL_FD + 1,
    CHILD_FD_COUNT,
};

/* Why the process never got to its work. */
struct spawn_failure {
    enum end_reason end_reason;
    int error_number;
};

/* Reports errno, and exits. */
_Noreturn void child_fail(int failure_fd, enum end_reason end_reason);

/* Moves fds[i] to descriptor i, and closes all others. None may be where an earlier one goes. */
int child_keep_only(const int fds[CHILD_FD_COUNT]);

/* Returns, with the exit code, only if the program cannot run. */
int child_execute(char **arguments);
