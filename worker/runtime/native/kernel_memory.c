#include "worker/runtime/native/kernel_memory.h"

static void reclaim(void *context)
{
    struct kernel_memory *kernel = context;
    kernel->left_by_reclaim = memory_cgroup_reclaim(kernel->tree);
}

static void on_reclaimed(void *context)
{
    struct kernel_memory *kernel = context;
    kernel->in_use = kernel->left_by_reclaim;
}

void kernel_memory_open(struct kernel_memory *kernel, struct event_base *base, const struct cgroup_tree *tree)
{
    *kernel =
        (struct kernel_memory){.tree = tree, .reclaim = offload_new(base, reclaim, on_reclaimed, kernel)};
}

void kernel_memory_close(struct kernel_memory *kernel)
{
    offload_destroy(kernel->reclaim);
}

void kernel_memory_measure(struct kernel_memory *kernel, struct runtime_memory *memory)
{
    memory_cgroup_measure(kernel->tree, &kernel->in_use, memory);
    /* If no thread can be started, the next measure tries again. */
    if (memory->is_unsettled)
        offload_start(kernel->reclaim);
}
