/* One sandbox's cgroups: a folder called `name` in each of the worker's homes. Only subprocesses run in them.
 */
#pragma once

#include "worker/guest/channel/launch.h"
#include "worker/runtime/native/cgroups/tree.h"

/* Sets what every sandbox's cgroups inherit. */
int sandbox_cgroup_prepare(const struct cgroup_tree *tree, struct error *error);

/*
 * Also opens what an agent that runs as the host's `agent_uid` needs. Even after a failure there may be
 * descriptors to close, and something to remove. `reused` is NULL, or the name of retired cgroups with the
 * same `cpus`, which are renamed rather than made.
 */
int sandbox_cgroup_create(const struct cgroup_tree *tree, const char *name, const char *reused,
                          const struct limits *limits, uid_t agent_uid, int fds[AGENT_FD_END],
                          struct error *error);

int sandbox_cgroup_set_limits(const struct cgroup_tree *tree, const char *name, const struct limits *limits,
                              struct error *error);

/*
 * As sandbox_cgroup_remove(), but it leaves those that a later sandbox can reuse. They hold only counters,
 * which no job can read, and making and removing them is a large part of a sandbox's cost.
 */
bool sandbox_cgroup_retire(const struct cgroup_tree *tree, const char *name);

/* False while the kernel still counts a process in it. */
bool sandbox_cgroup_remove(const struct cgroup_tree *tree, const char *name);
