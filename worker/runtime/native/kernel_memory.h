/*
 * On cgroup v1, one counter has both the kernel's caches and the kernel memory that sandboxes really use,
 * such as the inodes of their files and the buffers of their pipes. Near the bound, this module tells the two
 * apart: it has the kernel reclaim all that it can, and what remains is in use.
 */
#pragma once

#include "common/loop/offload.h"
#include "worker/runtime/native/cgroups/memory_cgroup.h"

struct kernel_memory {
    const struct cgroup_tree *tree;
    int64_t in_use; /* as far as that is known */
    struct offload *reclaim;
    int64_t left_by_reclaim; /* belongs to the thread while it runs */
};

void kernel_memory_open(struct kernel_memory *kernel, struct event_base *base,
                        const struct cgroup_tree *tree);
void kernel_memory_close(struct kernel_memory *kernel);

/* As memory_cgroup_measure(). It also starts to settle a measure that is unsettled. */
void kernel_memory_measure(struct kernel_memory *kernel, struct runtime_memory *memory);
