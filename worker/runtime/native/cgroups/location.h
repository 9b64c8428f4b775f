/* Where a process's own cgroup is in the file system. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

struct cgroup_location {
    char path[PATH_MAX];
    size_t mount_length; /* how much of `path` is the hierarchy's mount point */
};

/*
 * For the v1 hierarchy that has `controller`, or with NULL for the v2 one, given the texts of
 * /proc/self/cgroup and /proc/self/mountinfo. False if there is none, or no mount shows that cgroup.
 */
bool cgroup_locate(const char *membership, const char *mountinfo, const char *controller,
                   struct cgroup_location *location);
