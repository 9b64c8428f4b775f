/*
 * On v2, a cgroup other than the root either holds processes or gives controllers to its children. So:
 *
 *   - A worker alone in its cgroup, as in a service or a container, moves down into a leaf and makes its home
 *     in the cgroup that it left.
 *   - One that shares it, as in a login shell, moves nobody else. It makes its home in the nearest ancestor
 *     that will do, and puts the limits of the cgroups that it passed on that home, so as not to escape them.
 */
#include "worker/runtime/native/cgroups/unified.h"

#include "common/alloc/alloc.h"
#include "common/linux/kernel_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#define REAL_CONTROLLERS (CONTROLLER_BIT(CONTROLLER_CPUACCT) - 1)

static unsigned read_controllers(int folder, const char *name)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error ignored;
    kernel_file_read(folder, name, &text, &ignored);
    unsigned controllers = 0;
    for (int i = 0; i < CONTROLLER_COUNT; i++)
        if (list_has_word(text.data, " \n", controller_names[i]))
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

enum tenancy {
    TENANCY_FREE,
    TENANCY_OURS_ALONE,
    TENANCY_SHARED,
};

static enum tenancy tenancy_of(int folder)
{
    /* Only the true root, which may hold processes, has no type. */
    if (faccessat(folder, "cgroup.type", F_OK, 0) < 0)
        return TENANCY_FREE;
    AUTO_BUFFER struct buffer members = {0};
    AUTO_FREE char *only_us = alloc_printf("%d\n", getpid());
    struct error ignored;
    kernel_file_read(folder, "cgroup.procs", &members, &ignored);
    return members.size == 0               ? TENANCY_FREE
           : strcmp(members.data, only_us) ? TENANCY_SHARED
                                           : TENANCY_OURS_ALONE;
}

/* What a home in `path` would have. Being able to make one at all gives CONTROLLER_CPUACCT. */
static unsigned offer_of(const char *path, struct error *why)
{
    AUTO_CLOSE int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || access(path, W_OK) < 0 || faccessat(folder, "cgroup.procs", W_OK, 0) < 0) {
        error_errno(why, "cannot make a cgroup in %s", path);
        return 0;
    }
    if (tenancy_of(folder) == TENANCY_SHARED) {
        error_set(why, EBUSY, "other processes share the cgroup %s", path);
        return CONTROLLER_BIT(CONTROLLER_CPUACCT);
    }
    error_set(why, ENOTSUP, "the cgroup %s was not given that controller", path);
    bool may_enable = faccessat(folder, "cgroup.subtree_control", W_OK, 0) == 0;
    return read_controllers(folder, may_enable ? "cgroup.controllers" : "cgroup.subtree_control") |
           CONTROLLER_BIT(CONTROLLER_CPUACCT);
}

static bool go_up(struct cgroup_place *place)
{
    if (strlen(place->path) <= place->mount_length)
        return false;
    *strrchr(place->path, '/') = '\0';
    return true;
}

static unsigned choose_parent(const struct cgroup_place *own, unsigned wanted, struct cgroup_place *parent,
                              struct error *why)
{
    *parent = *own;
    unsigned best = offer_of(own->path, why) & wanted;
    for (struct cgroup_place above = *own; best != wanted && go_up(&above);) {
        struct error ignored;
        unsigned offer = offer_of(above.path, &ignored) & wanted;
        if (__builtin_popcount(offer) > __builtin_popcount(best)) {
            best = offer;
            *parent = above;
        }
    }
    return best;
}

/* "max", a number, or a quota and its period. */
static double looseness(const char *limit)
{
    char *end;
    double amount = strtod(limit, &end), period = strtod(end, NULL);
    return end == limit ? __builtin_inf() : period > 0 ? amount / period : amount;
}

static int inherit_limits(const struct cgroup_place *own, const struct cgroup_home *home, struct error *error)
{
    static const char *const files[] = {"memory.max", "memory.high", "pids.max", "cpu.max"};
    AUTO_BUFFER struct buffer theirs = {0}, ours = {0};
    for (struct cgroup_place passed = *own; strcmp(passed.path, home->parent_path) != 0; go_up(&passed)) {
        AUTO_CLOSE int folder = open(passed.path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        for (size_t i = 0; i < LENGTH_OF(files); i++) {
            struct error absent;
            if (kernel_file_read(folder, files[i], &theirs, &absent) == 0 &&
                kernel_file_read(home->fd, files[i], &ours, &absent) == 0 &&
                looseness(theirs.data) < looseness(ours.data) &&
                kernel_file_write(home->fd, files[i], error, "%s", theirs.data) < 0)
                return -error->number;
        }
    }
    return 0;
}

static int furnish(const struct cgroup_place *own, struct cgroup_home *home, struct error *error)
{
    if (mkdirat(home->fd, CGROUP_AGENTS, 0755) < 0)
        return error_errno(error, "cannot make a cgroup");
    if ((home->controllers & REAL_CONTROLLERS) && tenancy_of(home->parent_fd) == TENANCY_OURS_ALONE) {
        if (kernel_file_write(home->fd, CGROUP_AGENTS "/cgroup.procs", error, "0") < 0)
            return -error->number;
        home->moved_in = true;
    }
    unsigned missing = home->controllers & ~read_controllers(home->parent_fd, "cgroup.subtree_control");
    if (switch_controllers(home->parent_fd, '+', missing, error) < 0 ||
        switch_controllers(home->fd, '+', home->controllers, error) < 0)
        return -error->number;
    return inherit_limits(own, home, error);
}

int cgroup_unified_settle(const struct cgroup_place *own, unsigned wanted, struct cgroup_home *home,
                          struct error *error)
{
    struct cgroup_place parent;
    unsigned controllers = choose_parent(own, wanted, &parent, error);
    if (!controllers || cgroup_home_make(parent.path, home, error) < 0)
        return -error->number;
    home->unified = true;
    home->controllers = controllers;

    if (furnish(own, home, error) < 0) {
        cgroup_unified_leave(home);
        cgroup_home_release(home);
        return error_wrap(error, "in %s", parent.path);
    }
    return 0;
}

static void move_back(const struct cgroup_home *home)
{
    struct error ignored;
    switch_controllers(home->fd, '-', home->controllers, &ignored);
    switch_controllers(home->parent_fd, '-', home->controllers, &ignored);

    AUTO_BUFFER struct buffer members = {0};
    kernel_file_read(home->fd, CGROUP_AGENTS "/cgroup.procs", &members, &ignored);
    for (char *rest = members.data, *pid; (pid = strsep(&rest, "\n")) && *pid;)
        kernel_file_write(home->parent_fd, "cgroup.procs", &ignored, "%s", pid);
}

void cgroup_unified_leave(const struct cgroup_home *home)
{
    if (home->moved_in) {
        cgroup_home_empty(home);
        move_back(home);
    }
    cgroup_home_remove(home);
}
