#include "worker/runtime/native/rootfs/stage.h"

#include "common/alloc/alloc.h"
#include "common/linux/kernel_file.h"
#include "common/linux/mountinfo.h"
#include "common/linux/mounts.h"
#include "common/linux/path.h"
#include "worker/runtime/native/rootfs/host_image.h"
#include "worker/runtime/native/rootfs/skeleton.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mount.h>

/* Any folder that exists and that the image takes nothing from. Only this namespace sees it covered. */
#define BUILDING_SITE "/tmp"

extern const char agent_program[];
extern const size_t agent_program_size;

DEFINE_CLEANUP(DIR *, closedir)

static int list_image(struct stage *stage, struct error *error)
{
    CLEANUP(closedir_at) DIR *image = opendir(".");
    if (!image)
        return error_errno(error, "cannot list the image");
    for (const struct dirent *entry; (entry = readdir(image));) {
        if (entry->d_name[0] == '.')
            continue;
        if (stage->count == STAGE_MAX_ENTRIES)
            return error_set(error, E2BIG, "the image has too many top-level names");
        char target[PATH_MAX];
        ssize_t length = readlinkat(dirfd(image), entry->d_name, target, sizeof target);
        stage->entries[stage->count++] = (struct stage_entry){
            .name = alloc_string(entry->d_name),
            .link = length > 0 ? alloc_copy(target, (size_t)length) : NULL,
        };
    }
    return 0;
}

static int build(struct stage *stage, struct error *error)
{
    static const char *const folders[] = {"." STAGE_IMAGE, "." STAGE_SKELETON, "." STAGE_DISK, "." STAGE_ROOT,
                                          "." STAGE_LOWER, "." STAGE_LAYER,    "proc"};
    for (size_t i = 0; i < LENGTH_OF(folders); i++)
        if (make_folders(folders[i], error) < 0)
            return -error->number;

    /* A user namespace may mount a /proc only where one is in full view already. */
    if (mount_bind("/proc", "proc", error) < 0 ||
        make_file("." STAGE_AGENT, 0555, (struct slice){agent_program, agent_program_size}, error) < 0)
        return -error->number;

    if (chdir("." STAGE_IMAGE) < 0)
        return error_errno(error, "cannot enter the image");
    /* The list is of the image alone, for the roots that have a skeleton of their own. */
    if (host_image_build(error) < 0 || list_image(stage, error) < 0 || skeleton_build_usual(error) < 0)
        return -error->number;
    return chdir("..") < 0 ? error_errno(error, "cannot leave the image") : 0;
}

/* One by one, since a remount covers no mount beneath it, and mount_setattr() needs Linux 5.12. */
static int seal(struct error *error)
{
    AUTO_BUFFER struct buffer mountinfo = {0};
    if (kernel_file_read(AT_FDCWD, "/proc/self/mountinfo", &mountinfo, error) < 0)
        return -error->number;
    struct mount_entry mount;
    for (char *rest = mountinfo.data; mountinfo_next(&rest, &mount);) {
        /* A mount that another one covers may have no path left. */
        if (path_beneath("/proc", mount.point) || access(mount.point, F_OK) < 0)
            continue;
        if (mount_seal(mount.point, path_beneath(STAGE_IMAGE "/dev", mount.point) ? 0 : MS_NODEV, error) < 0)
            return -error->number;
    }
    return 0;
}

int stage_enter(struct stage *stage, struct error *error)
{
    *stage = (struct stage){.proc_flags = mount_locked_flags("/proc")};
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_errno(error, "cannot make the mounts private");
    if (mount_tmpfs(BUILDING_SITE, "mode=755", error) < 0)
        return -error->number;
    if (chdir(BUILDING_SITE) < 0)
        return error_errno(error, "cannot enter " BUILDING_SITE);
    if (build(stage, error) < 0 || mount_pivot_here(error) < 0)
        return -error->number;
    return seal(error);
}
