/* A sandbox's cgroups: one folder called `name` in each worker cgroup. Only subprocesses run in them. */
#pragma once

#include "worker/guest/channel/launch.h"
#include "worker/runtime/native/cgroups/tree.h"

/* Sets what every sandbox's cgroups inherit. */
int sandbox_cgroup_prepare(const struct cgroup_tree *tree, struct error *error);

/*
 * Makes the cgroups, and opens in `fds` what an agent that runs as the host's `agent_uid` needs. Even after a
 * failure the caller closes `fds` and removes the cgroups. `reused` is NULL, or names retired cgroups with
 * the same `cpus`, which are then renamed.
 */
int sandbox_cgroup_create(const struct cgroup_tree *tree, const char *name, const char *reused,
                          const struct limits *limits, uid_t agent_uid, int fds[AGENT_FD_END],
                          struct error *error);

int sandbox_cgroup_set_limits(const struct cgroup_tree *tree, const char *name, const struct limits *limits,
                              struct error *error);

/*
 * False while the kernel still counts a process in them. `retires` keeps those that a later sandbox can
 * reuse. They hold only counters, which no job can read, and making and removing them is much of a sandbox's
 * cost.
 */
bool sandbox_cgroup_remove(const struct cgroup_tree *tree, const char *name, bool retires);
