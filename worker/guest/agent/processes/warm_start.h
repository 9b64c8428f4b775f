/* Has the template fork a Python job, in place of a fork and an exec (see template_socket.h). */
#pragma once

#include "worker/guest/agent/processes/spawn_request.h"

/*
 * Returns the pid of a child that runs the job, or -1 if the job has not run and must start cold. `err_fd` is
 * the agent's end of the job's standard error.
 */
pid_t warm_start(const struct spawn_request *request, const int fds[CHILD_FD_COUNT], int err_fd,
                 struct spawned *spawned);
