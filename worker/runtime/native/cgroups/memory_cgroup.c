#include "worker/runtime/native/cgroups/memory_cgroup.h"

#include "common/linux/kernel_file.h"
#include "common/linux/proc_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>

enum {
    THROTTLE_SLACK_SHARE = 128, /* reclaim keeps a cgroup this close to memory.high for as long as it can */
    UNSETTLED_SHARE = 32,       /* of the bound: half of what lies above the mark for eviction */
    RCU_GRACE_US = 50000,       /* the kernel frees what it has reclaimed only after a grace period */
};

bool cgroup_memory_read(int at, const char *path, bool unified, struct cgroup_memory *memory)
{
    char text[PROC_FILE_SIZE], stat[PROC_FILE_SIZE];
    AUTO_CLOSE int folder = openat(at, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int usage_fd =
        openat(folder, unified ? "memory.current" : "memory.usage_in_bytes", O_RDONLY | O_CLOEXEC);
    const int64_t before = proc_file_number(proc_file_reread(usage_fd, text), "");
    if (!*cgroup_file_read(folder, "memory.stat", stat))
        return false;
    /* Page cache that comes or goes between the readings must not pass for memory in use. */
    const int64_t after = proc_file_number(proc_file_reread(usage_fd, text), "");
    const int64_t cache = proc_file_number(stat, unified ? "active_file " : "total_active_file ") +
                          proc_file_number(stat, unified ? "inactive_file " : "total_inactive_file ");
    const int64_t kernel =
        unified ? proc_file_number(stat, "slab_reclaimable ")
                : proc_file_number(cgroup_file_read(folder, "memory.kmem.usage_in_bytes", text), "");
    memory->held = MAX(MIN(before, after) - cache, 0);
    memory->kernel = MIN(kernel, memory->held);
    return usage_fd >= 0;
}

static bool read_named(const struct worker_cgroup *group, const char *name, struct cgroup_memory *memory)
{
    char path[CGROUP_PATH_SIZE];
    return group &&
           cgroup_memory_read(group->fd, worker_cgroup_path(group, name, path), group->unified, memory);
}

static int set_bound_v1(int folder, int64_t bound, struct error *error)
{
    /* Before Linux 5.11, a cgroup counts its children only if it is asked to. */
    if (kernel_file_write(folder, "memory.use_hierarchy", error, "1") < 0 ||
        kernel_file_write(folder, "memory.swappiness", error, "0") < 0 ||
        kernel_file_write(folder, "memory.limit_in_bytes", error, "%" PRId64, bound) < 0)
        return -error->number;
    return kernel_file_write(folder, "memory.oom_control", error, "1");
}

static int set_bound_v2(int folder, int64_t bound, struct error *error)
{
    if (kernel_file_write(folder, CGROUP_SANDBOXES "/memory.max", error, "%" PRId64, bound) < 0)
        return -error->number;
    return kernel_file_write(folder, CGROUP_SANDBOXES "/memory.high", error, "%" PRId64,
                             memory_marks_of(bound).throttle);
}

int memory_cgroup_set_bound(const struct cgroup_tree *tree, int64_t bound, struct error *error)
{
    const struct worker_cgroup *group = cgroup_tree_find(tree, CONTROLLER_MEMORY);
    return group ? (group->unified ? set_bound_v2 : set_bound_v1)(group->fd, bound, error) : 0;
}

/* Whether the kernel has reclaimed all that it can, so that what it still holds for itself is in use. */
static bool is_stalled(const struct worker_cgroup *group, int64_t held, const struct memory_marks *marks)
{
    char text[PROC_FILE_SIZE];
    if (group->unified)
        return held > marks->throttle + marks->throttle / THROTTLE_SLACK_SHARE;
    return held > marks->eviction &&
           proc_file_number(cgroup_file_read(group->fd, "memory.oom_control", text), "under_oom ") > 0;
}

void memory_cgroup_measure(const struct cgroup_tree *tree, int64_t *kernel_in_use,
                           struct runtime_memory *memory)
{
    const struct worker_cgroup *group = cgroup_tree_find(tree, CONTROLLER_MEMORY);
    const struct memory_marks marks = memory_marks_of(memory->bound);
    struct cgroup_memory all;
    memory->has_cgroup = read_named(group, ".", &all);
    if (!memory->has_cgroup)
        return;
    const bool stalled = is_stalled(group, all.held, &marks);
    const bool is_at_bound = all.held >= (marks.throttle + memory->bound) / 2;
    *kernel_in_use = MIN(*kernel_in_use, all.kernel);
    memory->used = stalled ? all.held : all.held - all.kernel + *kernel_in_use;
    memory->uncertain = group->unified ? 0 : all.held - memory->used;
    memory->is_unsettled = all.held >= marks.shortage && memory->uncertain > memory->bound / UNSETTLED_SHARE;
    memory->is_exhausted = is_at_bound && (memory->used >= marks.eviction || memory->is_unsettled);
    if (memory->used >= marks.restrain)
        memory->templates = MAX(memory_cgroup_held(tree, CGROUP_TEMPLATES), 0);
}

int64_t memory_cgroup_reclaim(const struct cgroup_tree *tree)
{
    const struct worker_cgroup *group = cgroup_tree_find(tree, CONTROLLER_MEMORY);
    struct cgroup_memory at_once, later;
    if (kernel_file_write(group->fd, "memory.force_empty", &(struct error){0}, "0") < 0 ||
        !read_named(group, ".", &at_once))
        return 0;
    usleep(RCU_GRACE_US);
    return read_named(group, ".", &later) ? MIN(at_once.kernel, later.kernel) : 0;
}

int64_t memory_cgroup_held(const struct cgroup_tree *tree, const char *name)
{
    struct cgroup_memory memory;
    return read_named(cgroup_tree_find(tree, CONTROLLER_MEMORY), name, &memory) ? memory.held : -1;
}

/* A failure leaves the worker's bound in force, which is enough. */
static void limit_tenant(const struct worker_cgroup *group, const char *tenant, const char *limit)
{
    struct error ignored;
    AUTO_CLOSE int folder = worker_cgroup_open(group, tenant, &ignored);
    kernel_file_write(folder, group->unified ? "memory.high" : "memory.limit_in_bytes", &ignored, "%s",
                      limit);
}

void memory_cgroup_restrain(const struct cgroup_tree *tree, const char *tenant, int64_t total)
{
    const struct worker_cgroup *group = cgroup_tree_find(tree, CONTROLLER_MEMORY);
    struct cgroup_memory all, own;
    if (!read_named(group, ".", &all) || !read_named(group, tenant, &own))
        return;
    char limit[24];
    snprintf(limit, sizeof limit, "%" PRId64, own.held + MAX(total - (all.held - all.kernel), 0));
    limit_tenant(group, tenant, limit);
}

void memory_cgroup_release(const struct cgroup_tree *tree, const char *tenant)
{
    const struct worker_cgroup *group = cgroup_tree_find(tree, CONTROLLER_MEMORY);
    if (group)
        limit_tenant(group, tenant, group->unified ? "max" : "-1");
}
