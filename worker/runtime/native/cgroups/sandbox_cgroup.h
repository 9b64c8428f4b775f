/*
 * A sandbox's cgroups: one folder in each hierarchy, within its tenant's. Only subprocesses run in them.
 * `name` is as for worker_cgroup_path().
 */
#pragma once

#include "worker/guest/channel/launch.h"
#include "worker/guest/channel/messages.h"
#include "worker/runtime/native/cgroups/tree.h"

/* `tenant` is as in a sandbox's spec. */
void sandbox_cgroup_name(const char *tenant, uint64_t number, char name[CGROUP_NAME_SIZE]);

/* Lets agents and templates, which run as the host's `agent_uid`, start processes in sandboxes' cgroups. */
int sandbox_cgroup_prepare(const struct cgroup_tree *tree, uid_t agent_uid, struct error *error);

/* False if the cgroups cannot be read. */
bool sandbox_cgroup_measure_cpu(const struct cgroup_tree *tree, const char *name, struct cpu_count *count);

/*
 * Makes the cgroups, and opens in `fds` what an agent that runs as the host's `agent_uid` needs. Even after a
 * failure the caller closes `fds` and removes the cgroups. `reused` is NULL, or names retired cgroups with
 * the same tenant and `cpus`, which are then renamed.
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
