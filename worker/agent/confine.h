/* Turns a child of the agent into a process of the sandbox's user. Both fail as system calls do. */
#pragma once

#include <sys/types.h>

/* fork(), straight into the tasks' cgroup on v2. */
pid_t confine_fork(void);

/* The rest, in the child. */
int confine_self(void);
