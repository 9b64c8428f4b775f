/* Finds a process's own cgroup in the file system. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

struct cgroup_location {
    char path[PATH_MAX];
    size_t mount_length; /* how much of `path` is the hierarchy's mount point */
};

/*
 * Looks in the v1 hierarchy that has `controller`, or in the v2 one for NULL. `membership` is the text of
 * /proc/self/cgroup. False if there is no such hierarchy, or if no mount shows the cgroup.
 */
bool cgroup_locate(const char *membership, const char *mountinfo, const char *controller,
                   struct cgroup_location *location);

/* Moves to the parent. False at the top of the mount. */
bool cgroup_location_go_up(struct cgroup_location *location);
