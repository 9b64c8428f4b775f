/*
 * Podman's API can neither turn mounts.conf off nor show it. Podman copies each entry to its destination
 * beneath the container's folder `userdata`, and mounts the copy, so the mount's root tells the destination.
 * gVisor shows no roots, but there every file of the host's is on a mount of the type 9p.
 */
#include "worker/guest/agent/setup/host_mounts.h"

#include "common/linux/mountinfo.h"
#include "worker/guest/agent/setup/folders.h"
#include "worker/guest/agent/usage/gvisor.h"
#include "worker/guest/channel/launch.h"

#include <stdio.h>
#include <sys/stat.h>

DEFINE_CLEANUP(FILE *, fclose)

/* What Podman makes for any container, as it is named in `userdata`. */
static char *const usual_copies[] = {
    "/hosts", "/hostname", "/resolv.conf", "/.containerenv", "/shm", "/passwd", "/group", "/localtime", NULL};

/* Where a sandbox has the host's files without any argument that says so. */
static char *const usual_points[] = {"/",
                                     "/etc/hosts",
                                     "/etc/hostname",
                                     "/etc/resolv.conf",
                                     "/run/.containerenv",
                                     "/etc/passwd",
                                     "/etc/group",
                                     AGENT_CPUS_FILE,
                                     NULL};

/* NULL unless the mount is a copy that mounts.conf asked for. */
static const char *destination_of_copy(const struct mount_entry *mount)
{
    const char *container = strstr(mount->root, "-containers/");
    const char *folder = container ? strstr(container, "/userdata/") : NULL;
    const char *path = folder ? folder + strlen("/userdata") : NULL;
    return path && !folders_is_among(path, usual_copies) ? path : NULL;
}

static void append_path(struct buffer *paths, const char *path, bool is_folder)
{
    buffer_append_text(paths, path);
    buffer_append_text(paths, is_folder ? "/" : "");
    buffer_append(paths, "", 1);
}

static bool holds_path(const struct buffer *paths, const char *path)
{
    for (size_t at = 0; at < paths->size; at += strlen(paths->data + at) + 1)
        if (strcmp(paths->data + at, path) == 0)
            return true;
    return false;
}

int host_mounts_list(char *const *expected, const char *own_dir, struct buffer *paths)
{
    CLEANUP(fclose_at) FILE *table = fopen("/proc/self/mountinfo", "re");
    AUTO_FREE char *text = NULL;
    if (!table || getdelim(&text, &(size_t){0}, '\0', table) < 0)
        return -errno;
    AUTO_BUFFER struct buffer points = {0};
    struct mount_entry mount;
    for (char *rest = text; !points.failed && mountinfo_next(&rest, &mount);) {
        /* A link in the image can lead a mount on top of an expected one. */
        bool is_expected =
            strncmp(mount.point, own_dir, strlen(own_dir)) == 0 ||
            ((folders_is_among(mount.point, expected) || folders_is_among(mount.point, usual_points)) &&
             !holds_path(&points, mount.point));
        append_path(&points, mount.point, false);
        const char *path = gvisor_is_in_use() ? NULL : destination_of_copy(&mount);
        if (gvisor_is_in_use() && strcmp(mount.type, "9p") == 0 && !is_expected)
            path = mount.point;
        struct stat found;
        if (path)
            append_path(paths, path, stat(mount.point, &found) < 0 || S_ISDIR(found.st_mode));
    }
    return paths->failed || points.failed ? -ENOMEM : 0;
}
