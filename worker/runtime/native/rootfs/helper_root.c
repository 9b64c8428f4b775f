#include "worker/runtime/native/rootfs/helper_root.h"

#include "common/alloc/alloc.h"
#include "common/linux/folder.h"
#include "common/linux/kernel_file.h"
#include "common/linux/mountinfo.h"
#include "common/linux/mounts.h"
#include "common/linux/path.h"
#include "worker/runtime/native/rootfs/host_image.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mount.h>
#include <sys/stat.h>

/* Any folder will do that exists and that the image does not use. Only this namespace sees it covered. */
#define BUILD_DIR "/tmp"

extern const char agent_program[];
extern const size_t agent_program_size;

const char *const root_mount_points[] = {
    "proc", "sys", "dev", "run", "." AGENT_CODE_DIR, "." AGENT_DISK_DIR, "home", "." SANDBOX_HOME, NULL,
};

int root_make_folders(int cores, struct error *error)
{
    for (const char *const *point = root_mount_points; *point; point++)
        if (make_folders(*point, error) < 0)
            return -error->number;

    /* libc counts the CPUs here. A pool with a process for each of the host's could exceed `pids`. */
    AUTO_FREE char *online = alloc_printf("0-%d\n", cores - 1);
    if (make_folders("sys/devices/system/cpu", error) < 0)
        return -error->number;
    return make_file("." AGENT_CPUS_FILE, 0444, slice_of(online), error);
}

static int list_image(struct helper_root *root, struct error *error)
{
    if (folder_list(AT_FDCWD, &root->names, error) < 0)
        return -error->number;
    for (size_t i = 0; i < root->names.count; i++) {
        char target[PATH_MAX];
        ssize_t length = readlink(root->names.items[i], target, sizeof target);
        string_list_take(&root->links, alloc_copy(target, length > 0 ? (size_t)length : 0));
    }
    return 0;
}

static int build(struct helper_root *root, struct error *error)
{
    static const char *const folders[] = {
        "." HELPER_IMAGE, "." HELPER_BASE,  "." HELPER_DISK, "." HELPER_NEW_ROOT,
        "." HELPER_LOWER, "." HELPER_LAYER, "proc"};
    for (size_t i = 0; i < LENGTH_OF(folders); i++)
        if (make_folders(folders[i], error) < 0)
            return -error->number;

    /* A user namespace may mount a /proc only where one is in full view already. */
    if (mount_bind("/proc", "proc", error) < 0 ||
        make_file("." HELPER_AGENT, 0555, (struct slice){agent_program, agent_program_size}, error) < 0)
        return -error->number;

    if (chdir("." HELPER_IMAGE) < 0)
        return error_errno(error, "cannot enter the image");
    /* The names are listed before the mount points are added, since other roots make their own. */
    if (host_image_build(error) < 0 || list_image(root, error) < 0 ||
        root_make_folders(DEFAULT_ROOT_CORES, error) < 0 || make_folders("." DEFAULT_WORKDIR, error) < 0)
        return -error->number;
    return chdir("..") < 0 ? error_errno(error, "cannot leave the image") : 0;
}

/* Each mount is changed alone, since a remount is not recursive and mount_setattr() needs Linux 5.12. */
static int make_read_only(struct error *error)
{
    AUTO_BUFFER struct buffer mountinfo = {0};
    if (kernel_file_read(AT_FDCWD, "/proc/self/mountinfo", &mountinfo, error) < 0)
        return -error->number;
    struct mount_entry mount;
    for (char *rest = mountinfo.data; mountinfo_next(&rest, &mount);) {
        /* A mount that another one covers may have no path left. */
        if (path_beneath("/proc", mount.point) || access(mount.point, F_OK) < 0)
            continue;
        if (mount_read_only(mount.point, path_beneath(HELPER_IMAGE "/dev", mount.point) ? 0 : MS_NODEV,
                            error) < 0)
            return -error->number;
    }
    return 0;
}

int helper_root_enter(struct helper_root *root, struct error *error)
{
    *root = (struct helper_root){.proc_flags = mount_locked_flags("/proc")};
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_errno(error, "cannot make the mounts private");
    if (mount_tmpfs(BUILD_DIR, "mode=755", error) < 0 || enter_folder(BUILD_DIR, error) < 0 ||
        build(root, error) < 0 || mount_pivot_here(error) < 0)
        return -error->number;
    return make_read_only(error);
}

bool helper_root_is_in_image(const struct helper_root *root, const char *path)
{
    for (size_t i = 0; i < root->names.count; i++)
        if (path_beneath(root->names.items[i], path + 1))
            return true;
    return false;
}

int helper_root_add_image(const struct helper_root *root, struct error *error)
{
    for (size_t i = 0; i < root->names.count; i++) {
        const char *name = root->names.items[i], *link = root->links.items[i];
        AUTO_FREE char *source = alloc_printf(HELPER_IMAGE "/%s", name);
        if (*link ? make_link(name, link, error) < 0
                  : mkdir(name, 0755) == 0 && mount_bind(source, name, error) < 0)
            return -error->number;
    }
    return 0;
}
