#include "worker/runtime/native/cgroups/tree.h"

#include "common/linux/kernel_file.h"
#include "worker/runtime/native/cgroups/unified.h"

#include <fcntl.h>

enum limit controller_limit(enum controller controller)
{
    static const enum limit limits[CONTROLLER_COUNT] = {
        [CONTROLLER_MEMORY] = LIMIT_MEMORY_MIB,
        [CONTROLLER_PIDS] = LIMIT_PIDS,
        [CONTROLLER_CPU] = LIMIT_CPUS,
        [CONTROLLER_CPUACCT] = LIMIT_CPU_MS,
    };
    return limits[controller];
}

static void add_legacy(struct cgroup_tree *tree, enum controller controller, const char *path)
{
    /* Controllers that are mounted together, as cpu and cpuacct often are, share a home. */
    size_t at = 0;
    while (at < tree->count && strcmp(tree->homes[at].parent_path, path) != 0)
        at++;
    if (at == tree->count) {
        if (cgroup_home_make(path, &tree->homes[at], &tree->missing[controller]) < 0)
            return;
        tree->count++;
    }
    tree->homes[at].controllers |= CONTROLLER_BIT(controller);
}

void cgroup_tree_open(struct cgroup_tree *tree)
{
    *tree = (struct cgroup_tree){0};
    AUTO_BUFFER struct buffer membership = {0}, mountinfo = {0};
    struct error why;
    kernel_file_read(AT_FDCWD, "/proc/self/cgroup", &membership, &why);
    kernel_file_read(AT_FDCWD, "/proc/self/mountinfo", &mountinfo, &why);

    struct cgroup_place own;
    unsigned not_on_v1 = 0;
    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        if (cgroup_place_find(membership.data, mountinfo.data, controller_names[i], &own))
            add_legacy(tree, i, own.path);
        else
            not_on_v1 |= CONTROLLER_BIT(i);
    }
    if (!not_on_v1)
        return;

    if (!cgroup_place_find(membership.data, mountinfo.data, NULL, &own))
        error_set(&why, ENOENT, "no cgroup file system with that controller is mounted");
    else if (cgroup_unified_settle(&own, not_on_v1, &tree->homes[tree->count], &why) == 0)
        tree->count++;
    for (int i = 0; i < CONTROLLER_COUNT; i++)
        if (not_on_v1 & CONTROLLER_BIT(i))
            tree->missing[i] = why;
}

void cgroup_tree_remove(const struct cgroup_tree *tree)
{
    for (size_t i = 0; i < tree->count; i++) {
        if (tree->homes[i].unified)
            cgroup_unified_leave(&tree->homes[i]);
        else
            cgroup_home_remove(&tree->homes[i]);
    }
}

void cgroup_tree_release(struct cgroup_tree *tree)
{
    while (tree->count > 0)
        cgroup_home_release(&tree->homes[--tree->count]);
}

const struct cgroup_home *cgroup_tree_home_of(const struct cgroup_tree *tree, enum controller controller)
{
    for (size_t i = 0; i < tree->count; i++)
        if (tree->homes[i].controllers & CONTROLLER_BIT(controller))
            return &tree->homes[i];
    return NULL;
}

const struct cgroup_home *cgroup_tree_unified(const struct cgroup_tree *tree)
{
    for (size_t i = 0; i < tree->count; i++)
        if (tree->homes[i].unified)
            return &tree->homes[i];
    return NULL;
}
