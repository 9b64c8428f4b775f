/*
 * Podman's API can neither turn mounts.conf off nor show it. Podman copies each entry to its destination
 * beneath the container's folder `userdata`, and mounts the copy, so the mount's root tells the destination.
 * gVisor shows no roots, but there every file of the host's is on a mount of the type 9p.
 */
#include "worker/agent/host_mounts.h"

#include "common/base/cleanup.h"
#include "worker/channel/launch.h"
#include "worker/runtime/native/mountinfo.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define COPIES "/userdata/"

DEFINE_CLEANUP(FILE *, fclose)

/* What Podman makes for every container, as it is named in `userdata` and in the container. */
static char *const usual[] = {
    "/hosts",     "/hostname",     "/resolv.conf",     "/.containerenv",     "/shm",
    "/etc/hosts", "/etc/hostname", "/etc/resolv.conf", "/run/.containerenv", "/dev/shm",
    "/",          "/dev",          "/etc/passwd",      "/etc/group",         AGENT_CPUS_FILE,
    NULL,
};

static bool is_among(const char *path, char *const *paths)
{
    while (*paths && strcmp(path, *paths) != 0)
        paths++;
    return *paths;
}

int host_mounts_list(char *const *expected, const char *own_dir, struct buffer *paths)
{
    CLEANUP(fclose_at) FILE *table = fopen("/proc/self/mountinfo", "re");
    if (!table)
        return -errno;
    AUTO_FREE char *text = NULL;
    if (getdelim(&text, &(size_t){0}, '\0', table) < 0)
        return -errno;
    struct mount_entry mount;
    for (char *rest = text; mountinfo_next(&rest, &mount);) {
        if (is_among(mount.point, expected) || strncmp(mount.point, own_dir, strlen(own_dir)) == 0)
            continue;
        const char *copy = strstr(mount.root, COPIES);
        const char *path = copy                            ? copy + strlen(COPIES) - 1
                           : strcmp(mount.type, "9p") == 0 ? mount.point
                                                           : "/";
        if (is_among(path, usual))
            continue;
        struct stat found;
        buffer_append_text(paths, path);
        if (stat(mount.point, &found) < 0 || S_ISDIR(found.st_mode))
            buffer_append_text(paths, "/");
        buffer_append(paths, "", 1);
    }
    return paths->failed ? -ENOMEM : 0;
}
