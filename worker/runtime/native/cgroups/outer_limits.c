#include "worker/runtime/native/cgroups/outer_limits.h"

#include "common/alloc/alloc.h"
#include "common/linux/kernel_file.h"
#include "common/linux/proc_file.h"
#include "worker/runtime/native/cgroups/location.h"
#include "worker/runtime/native/cgroups/memory_cgroup.h"

#include <fcntl.h>
#include <sys/param.h>

/* A file that is missing, or says "max", sets no limit. */
static int64_t read_limit(int folder, const char *file, const char *key)
{
    char text[PROC_FILE_SIZE];
    return proc_file_number(cgroup_file_read(folder, file, text), key) ?: INT64_MAX;
}

/* On v1, the top of a container's mount also tells the limit of the ancestors that are out of its sight. */
static int64_t limit_of(const struct cgroup_location *location, bool unified)
{
    AUTO_CLOSE int folder = open(location->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (!unified)
        return strlen(location->path) > location->mount_length
                   ? read_limit(folder, "memory.limit_in_bytes", "")
                   : read_limit(folder, "memory.stat", "hierarchical_memory_limit ");
    const int64_t most = read_limit(folder, "memory.max", ""), high = read_limit(folder, "memory.high", "");
    return MIN(most, high);
}

void outer_limits_find(struct outer_limits *limits, const struct cgroup_tree *tree)
{
    AUTO_BUFFER struct buffer membership = {0}, mountinfo = {0};
    struct error ignored;
    kernel_file_read(AT_FDCWD, "/proc/self/cgroup", &membership, &ignored);
    kernel_file_read(AT_FDCWD, "/proc/self/mountinfo", &mountinfo, &ignored);
    struct cgroup_location location;
    *limits = (struct outer_limits){.unified =
                                        !cgroup_locate(membership.data, mountinfo.data, "memory", &location)};
    if (limits->unified && !cgroup_locate(membership.data, mountinfo.data, NULL, &location))
        return;

    /* On v2 the worker cgroup may be beside the worker's own, whose limits it has then copied. */
    const struct worker_cgroup *group = cgroup_tree_find(tree, CONTROLLER_MEMORY);
    if (group && group->unified)
        snprintf(location.path, sizeof location.path, "%s/%s", group->parent_path, group->name);
    do {
        const int64_t bytes = limit_of(&location, limits->unified);
        if (bytes < machine_memory_bytes())
            limits->items[limits->count++] = (struct outer_limit){alloc_string(location.path), bytes};
    } while (limits->count < MAX_OUTER_LIMITS && cgroup_location_go_up(&location));
}

void outer_limits_release(struct outer_limits *limits)
{
    while (limits->count > 0)
        free(limits->items[--limits->count].path);
}

int64_t outer_limits_least(const struct outer_limits *limits)
{
    int64_t least = machine_memory_bytes();
    for (size_t i = 0; i < limits->count; i++)
        least = MIN(least, limits->items[i].bytes);
    return least;
}

struct host_memory outer_limits_measure(const struct outer_limits *limits)
{
    struct host_memory tightest = host_memory_of_machine();
    for (const struct outer_limit *limit = limits->items; limit < limits->items + limits->count; limit++) {
        struct cgroup_memory memory;
        if (cgroup_memory_read(AT_FDCWD, limit->path, limits->unified, &memory))
            tightest = host_memory_tighter(
                tightest, (struct host_memory){limit->bytes, limit->bytes - memory.held + memory.kernel});
    }
    return tightest;
}
