/* Turns a child of the agent into a process of the sandbox's user. All fail as system calls do. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* fork(), straight into a v2 cgroup unless `cgroup_fd` is -1. */
pid_t confine_fork_into(int cgroup_fd);

/* Gives the calling child the user's cgroups, ids, limits and seccomp filter. */
int confine_self(int64_t memory_bytes);

/* For a child that keeps the agent's rights: only joins the cgroups, and starts a session. */
int confine_join(void);

/* Changes whose rights apply to files. The agent overrides no permissions, so it may need the user's. */
void confine_act_as(uid_t id);

/* Between these calls the agent opens files as the user, such as its entries in /proc, or a terminal. */
void confine_begin_as_user(void);
void confine_end_as_user(void);

/* Binds the calling process to the seccomp program in the file. */
int confine_load_filter(int fd);

/* Both are made of CAP_TO_MASK() bits. `mask` becomes the permitted and the effective set. */
int confine_set_capabilities(uint32_t mask, uint32_t inheritable);
int confine_drop_bounding_set(void);

void confine_reset_signals(void);
