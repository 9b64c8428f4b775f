/*
 * Has the kernel hold all of a worker's sandboxes to its bound, and measures them against it.
 *
 * At a limit, the kernel would kill the largest process. That is the wrong one, and frees nothing, if the
 * memory is held by files. So the kernel is only asked to hold back whoever allocates, until the worker has
 * ended a sandbox: v1 has its killer turned off at the bound, and v2 throttles from just below it.
 */
#pragma once

#include "worker/runtime/driver/memory_bound.h"
#include "worker/runtime/native/cgroups/tree.h"

struct cgroup_memory {
    int64_t held;   /* all but the page cache */
    int64_t kernel; /* the part of `held` that may be the kernel's caches, which it can reclaim too */
};

/* `path` is as for openat(). False if the cgroup cannot be read. */
bool cgroup_memory_read(int at, const char *path, bool unified, struct cgroup_memory *memory);

/* It comes before any sandbox is made, and does nothing without the memory controller. */
int memory_cgroup_set_bound(const struct cgroup_tree *tree, int64_t bound, struct error *error);

/* `kernel_in_use` is the kernel memory that is known to be no cache. It is lowered if there is less by now.
 */
void memory_cgroup_measure(const struct cgroup_tree *tree, int64_t *kernel_in_use,
                           struct runtime_memory *memory);

/* For v1. It blocks while the kernel drops the sandboxes' caches, and returns the kernel memory that is left.
 */
int64_t memory_cgroup_reclaim(const struct cgroup_tree *tree);

/* What a sandbox, a tenant or the templates hold, or -1. `name` is as for worker_cgroup_path(). */
int64_t memory_cgroup_held(const struct cgroup_tree *tree, const char *name);

/*
 * Limits a tenant's cgroup so that it cannot take all the sandboxes past `total`, as long as the others stay
 * as they are. It blocks while the kernel reclaims page cache.
 */
void memory_cgroup_restrain(const struct cgroup_tree *tree, const char *tenant, int64_t total);
void memory_cgroup_release(const struct cgroup_tree *tree, const char *tenant);
