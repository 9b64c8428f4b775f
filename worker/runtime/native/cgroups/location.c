#include "worker/runtime/native/cgroups/location.h"

#include "common/alloc/alloc.h"
#include "common/linux/kernel_file.h"
#include "common/linux/mountinfo.h"
#include "common/linux/path.h"

#include <stdio.h>

/* Lines are "number:controllers:path", and v2's names no controller. */
static const char *find_own_cgroup(char *membership, const char *controller)
{
    for (char *line; (line = strsep(&membership, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && (controller ? kernel_file_has_word(controllers, ",", controller) : !*controllers))
            return line;
    }
    return NULL;
}

static bool mounts_hierarchy(const struct mount_entry *mount, const char *controller)
{
    if (!controller)
        return strcmp(mount->type, "cgroup2") == 0;
    return strcmp(mount->type, "cgroup") == 0 && kernel_file_has_word(mount->super_options, ",", controller);
}

bool cgroup_locate(const char *membership, const char *mountinfo, const char *controller,
                   struct cgroup_location *location)
{
    AUTO_FREE char *membership_copy = alloc_string(membership);
    const char *own = find_own_cgroup(membership_copy, controller);
    /* A cgroup outside the process's cgroup namespace starts with "/..". */
    if (!own || path_beneath("/..", own))
        return false;

    /* The last mount wins, since it may cover an earlier one. */
    bool found = false;
    AUTO_FREE char *mountinfo_copy = alloc_string(mountinfo);
    struct mount_entry mount;
    for (char *rest = mountinfo_copy; mountinfo_next(&rest, &mount);) {
        const char *beneath = mounts_hierarchy(&mount, controller) ? path_beneath(mount.root, own) : NULL;
        if (!beneath)
            continue;
        found = snprintf(location->path, sizeof location->path, "%s%s", mount.point, beneath) < PATH_MAX;
        location->mount_length = strlen(mount.point);
    }
    return found;
}

bool cgroup_location_go_up(struct cgroup_location *location)
{
    if (strlen(location->path) <= location->mount_length)
        return false;
    *strrchr(location->path, '/') = '\0';
    return true;
}
