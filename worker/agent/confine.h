/* Turns a child of the agent into a process of the sandbox's user. All fail as system calls do. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* fork(), straight into the tasks' cgroup on v2. */
pid_t confine_fork(void);

/* The rest, in the child. */
int confine_self(int64_t memory_bytes);

/* Binds the calling process to the seccomp program in the file. */
int confine_load_filter(int fd);
