#include "worker/runtime/native/cgroups/tree.h"

#include "common/alloc/alloc.h"
#include "common/linux/kernel_file.h"
#include "worker/runtime/native/cgroups/location.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

/*
 * On v2, a cgroup other than the root either holds processes or gives controllers to its children.
 *
 * A worker that is alone in its cgroup, as in a service or a container, moves down into a leaf, and makes its
 * worker cgroup in the cgroup that it left. A worker that shares its cgroup, as in a login shell, moves no
 * other process. It uses the nearest suitable ancestor, and copies the limits of the cgroups that it passed,
 * so as not to escape them.
 */

#define REAL_CONTROLLERS (CONTROLLER_BIT(CONTROLLER_CPUACCT) - 1)

static unsigned read_controllers(int folder, const char *name)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error ignored;
    kernel_file_read(folder, name, &text, &ignored);
    unsigned controllers = 0;
    for (int i = 0; i < CONTROLLER_COUNT; i++)
        if (kernel_file_has_word(text.data, " \n", controller_names[i]))
            controllers |= CONTROLLER_BIT(i);
    return controllers;
}

static int switch_controllers(int folder, char sign, unsigned controllers, struct error *error)
{
    for (int i = 0; i < CONTROLLER_COUNT; i++)
        if ((controllers & REAL_CONTROLLERS & CONTROLLER_BIT(i)) &&
            kernel_file_write(folder, "cgroup.subtree_control", error, "%c%s", sign, controller_names[i]) < 0)
            return -error->number;
    return 0;
}

enum cgroup_occupancy {
    OCCUPANCY_FREE,
    OCCUPANCY_OURS_ALONE,
    OCCUPANCY_SHARED,
};

static enum cgroup_occupancy occupancy_of(int folder)
{
    /* Only the true root, which may hold processes, has no type. */
    if (faccessat(folder, "cgroup.type", F_OK, 0) < 0)
        return OCCUPANCY_FREE;
    AUTO_BUFFER struct buffer pids = {0};
    AUTO_FREE char *only_us = alloc_printf("%d\n", getpid());
    struct error ignored;
    kernel_file_read(folder, "cgroup.procs", &pids, &ignored);
    return pids.size == 0               ? OCCUPANCY_FREE
           : strcmp(pids.data, only_us) ? OCCUPANCY_SHARED
                                        : OCCUPANCY_OURS_ALONE;
}

/* The controllers that a child of `path` would have. Any child at all gives CONTROLLER_CPUACCT. */
static unsigned available_controllers(const char *path, struct error *why)
{
    AUTO_CLOSE int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || access(path, W_OK) < 0 || faccessat(folder, "cgroup.procs", W_OK, 0) < 0) {
        error_errno(why, "cannot make a cgroup in %s", path);
        return 0;
    }
    if (occupancy_of(folder) == OCCUPANCY_SHARED) {
        error_set(why, EBUSY, "other processes share the cgroup %s", path);
        return CONTROLLER_BIT(CONTROLLER_CPUACCT);
    }
    error_set(why, ENOTSUP, "the cgroup %s was not given that controller", path);
    bool may_enable = faccessat(folder, "cgroup.subtree_control", W_OK, 0) == 0;
    return read_controllers(folder, may_enable ? "cgroup.controllers" : "cgroup.subtree_control") |
           CONTROLLER_BIT(CONTROLLER_CPUACCT);
}

static unsigned choose_parent(const struct cgroup_location *own, unsigned wanted,
                              struct cgroup_location *parent, struct error *why)
{
    *parent = *own;
    unsigned best = available_controllers(own->path, why) & wanted;
    for (struct cgroup_location above = *own; best != wanted && cgroup_location_go_up(&above);) {
        struct error ignored;
        unsigned available = available_controllers(above.path, &ignored) & wanted;
        if (__builtin_popcount(available) > __builtin_popcount(best)) {
            best = available;
            *parent = above;
        }
    }
    return best;
}

/* Makes limits comparable. `limit` is "max", a number, or a quota and its period. */
static double limit_value(const char *limit)
{
    char *end;
    double amount = strtod(limit, &end), period = strtod(end, NULL);
    return end == limit ? __builtin_inf() : period > 0 ? amount / period : amount;
}

static int inherit_limits(const struct cgroup_location *own, const struct worker_cgroup *group,
                          struct error *error)
{
    static const char *const files[] = {"memory.max", "memory.high", "pids.max", "cpu.max"};
    AUTO_BUFFER struct buffer theirs = {0}, ours = {0};
    for (struct cgroup_location passed = *own; strcmp(passed.path, group->parent_path) != 0;
         cgroup_location_go_up(&passed)) {
        AUTO_CLOSE int folder = open(passed.path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        for (size_t i = 0; i < LENGTH_OF(files); i++) {
            struct error absent;
            if (kernel_file_read(folder, files[i], &theirs, &absent) == 0 &&
                kernel_file_read(group->fd, files[i], &ours, &absent) == 0 &&
                limit_value(theirs.data) < limit_value(ours.data) &&
                kernel_file_write(group->fd, files[i], error, "%s", theirs.data) < 0)
                return -error->number;
        }
    }
    return 0;
}

static int make_parent(const struct worker_cgroup *group, const char *path, struct error *error)
{
    if (mkdirat(group->fd, path, 0755) < 0 && errno != EEXIST)
        return error_errno(error, "cannot make a cgroup in %s", group->parent_path);
    if (!group->unified)
        return 0;
    AUTO_CLOSE int folder = openat(group->fd, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return switch_controllers(folder, '+', group->controllers, error);
}

int cgroup_tree_make_parent(const struct worker_cgroup *group, const char *name, struct error *error)
{
    char path[CGROUP_PATH_SIZE];
    return make_parent(group, worker_cgroup_path(group, name, path), error);
}

static int set_up_unified(const struct cgroup_location *own, struct worker_cgroup *group, struct error *error)
{
    if (mkdirat(group->fd, CGROUP_AGENTS, 0755) < 0)
        return error_errno(error, "cannot make a cgroup");
    if ((group->controllers & REAL_CONTROLLERS) && occupancy_of(group->parent_fd) == OCCUPANCY_OURS_ALONE) {
        if (kernel_file_write(group->fd, CGROUP_AGENTS "/cgroup.procs", error, "0") < 0)
            return -error->number;
        group->moved_in = true;
    }
    unsigned missing = group->controllers & ~read_controllers(group->parent_fd, "cgroup.subtree_control");
    if (switch_controllers(group->parent_fd, '+', missing, error) < 0 ||
        switch_controllers(group->fd, '+', group->controllers, error) < 0 ||
        make_parent(group, CGROUP_SANDBOXES, error) < 0)
        return -error->number;
    return inherit_limits(own, group, error);
}

static void leave_and_remove(const struct worker_cgroup *group)
{
    if (group->moved_in) {
        struct error ignored;
        worker_cgroup_empty(group);
        switch_controllers(group->fd, '-', group->controllers, &ignored);
        switch_controllers(group->parent_fd, '-', group->controllers, &ignored);

        /* The worker goes back to the cgroup that it left. */
        AUTO_BUFFER struct buffer pids = {0};
        kernel_file_read(group->fd, CGROUP_AGENTS "/cgroup.procs", &pids, &ignored);
        for (char *rest = pids.data, *pid; (pid = strsep(&rest, "\n")) && *pid;)
            kernel_file_write(group->parent_fd, "cgroup.procs", &ignored, "%s", pid);
    }
    worker_cgroup_remove(group);
}

/* Makes a v2 cgroup with all the `wanted` controllers that it can get. `error` says why any is missing. */
static int make_unified(const struct cgroup_location *own, unsigned wanted, struct worker_cgroup *group,
                        struct error *error)
{
    struct cgroup_location parent;
    unsigned controllers = choose_parent(own, wanted, &parent, error);
    if (!controllers || worker_cgroup_make(parent.path, group, error) < 0)
        return -error->number;
    group->unified = true;
    group->controllers = controllers;

    if (set_up_unified(own, group, error) < 0) {
        leave_and_remove(group);
        worker_cgroup_release(group);
        return error_wrap(error, "in %s", parent.path);
    }
    return 0;
}

static void add_v1(struct cgroup_tree *tree, enum controller controller, const char *path)
{
    /* Controllers that are mounted together, as cpu and cpuacct often are, share one cgroup. */
    size_t at = 0;
    while (at < tree->count && strcmp(tree->groups[at].parent_path, path) != 0)
        at++;
    if (at == tree->count) {
        if (worker_cgroup_make(path, &tree->groups[at], &tree->missing[controller]) < 0)
            return;
        tree->count++;
    }
    tree->groups[at].controllers |= CONTROLLER_BIT(controller);
}

void cgroup_tree_open(struct cgroup_tree *tree)
{
    *tree = (struct cgroup_tree){0};
    AUTO_BUFFER struct buffer membership = {0}, mountinfo = {0};
    struct error why;
    kernel_file_read(AT_FDCWD, "/proc/self/cgroup", &membership, &why);
    kernel_file_read(AT_FDCWD, "/proc/self/mountinfo", &mountinfo, &why);

    struct cgroup_location own;
    unsigned not_on_v1 = 0;
    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        if (cgroup_locate(membership.data, mountinfo.data, controller_names[i], &own))
            add_v1(tree, i, own.path);
        else
            not_on_v1 |= CONTROLLER_BIT(i);
    }
    if (!not_on_v1)
        return;

    if (!cgroup_locate(membership.data, mountinfo.data, NULL, &own))
        error_set(&why, ENOENT, "no cgroup file system with that controller is mounted");
    else if (make_unified(&own, not_on_v1, &tree->groups[tree->count], &why) == 0)
        tree->count++;
    for (int i = 0; i < CONTROLLER_COUNT; i++)
        if (not_on_v1 & CONTROLLER_BIT(i))
            tree->missing[i] = why;
}

void cgroup_tree_remove(const struct cgroup_tree *tree)
{
    for (size_t i = 0; i < tree->count; i++)
        leave_and_remove(&tree->groups[i]);
}

void cgroup_tree_release(struct cgroup_tree *tree)
{
    while (tree->count > 0)
        worker_cgroup_release(&tree->groups[--tree->count]);
}

const struct worker_cgroup *cgroup_tree_find(const struct cgroup_tree *tree, enum controller controller)
{
    for (size_t i = 0; i < tree->count; i++)
        if (tree->groups[i].controllers & CONTROLLER_BIT(controller))
            return &tree->groups[i];
    return NULL;
}

const struct worker_cgroup *cgroup_tree_unified(const struct cgroup_tree *tree)
{
    for (size_t i = 0; i < tree->count; i++)
        if (tree->groups[i].unified)
            return &tree->groups[i];
    return NULL;
}
