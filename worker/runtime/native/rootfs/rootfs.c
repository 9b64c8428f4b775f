/*
 * A root is built from two tmpfs mounts. The base holds its source files: jobs see it read-only, while the
 * agent keeps a writable descriptor. The disk holds the folders that a job can write, so one size bounds them
 * all.
 *
 * There are three kinds of root. The default root is the helper's read-only image as it is, and suits most
 * sandboxes. A plain root is the base, with mount points for the image. An overlay root can be changed, keeps
 * its changes on the disk, and takes only /sys and the source files from the base.
 */
#include "worker/runtime/native/rootfs/rootfs.h"

#include "common/alloc/alloc.h"
#include "common/linux/folder.h"
#include "common/linux/kernel_file.h"
#include "common/linux/mountinfo.h"
#include "common/linux/mounts.h"
#include "common/linux/path.h"
#include "worker/runtime/driver/kernel_limits.h"
#include "worker/runtime/native/rootfs/host_image.h"
#include "worker/runtime/native/rootfs/host_layer.h"
#include "worker/runtime/native/rootfs/job_mounts.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/mount.h>
#include <sys/stat.h>

/* What is put here before the overlay is mounted appears in the root, and hides the image's file or link. */
#define ROOT_UPPER HELPER_DISK "/upper"
#define USR_UPPER HELPER_DISK "/upper-usr"
#define BUNDLES_ON_DISK HELPER_DISK AGENT_BUNDLE_DIR

static int mount_overlay(const char *lower, const char *upper, const char *path, struct error *error)
{
    AUTO_FREE char *work = alloc_printf("%s-work", upper);
    AUTO_FREE char *options =
        alloc_printf("userxattr,lowerdir=%s,upperdir=%s,workdir=%s", lower, upper, work);
    if (make_folders(work, error) < 0 || make_owned_folder(upper, 0755, SANDBOX_UID, error) < 0)
        return -error->number;
    if (mount("overlay", path, "overlay", MS_NOSUID | MS_NODEV, options) < 0)
        return error_errno(error, "cannot mount an overlay on %s/", path + strlen(HELPER_NEW_ROOT));
    return 0;
}

static int hide_again(const char *path, bool writable, struct error *error)
{
    AUTO_FREE char *target = alloc_printf(HELPER_NEW_ROOT "%s", path);
    if (writable && host_image_hides(path + 1)) {
        char empty[] = HELPER_DISK "/cover-XXXXXX";
        if (!mkdtemp(empty) || chmod(empty, 0777) < 0)
            return error_errno(error, "cannot make a folder on the disk");
        return mount_bind(empty, target, error);
    }
    AUTO_FREE char *source = alloc_printf(HELPER_IMAGE "%s", path);
    return access(source, F_OK) < 0 ? 0 : mount_bind(source, target, error);
}

/* An overlay ignores mounts in its layers, so each mount that hides a part of /usr is made again. */
static int restore_usr_mounts(bool writable, struct error *error)
{
    AUTO_BUFFER struct buffer mountinfo = {0};
    if (kernel_file_read(AT_FDCWD, "/proc/self/mountinfo", &mountinfo, error) < 0)
        return -error->number;
    struct mount_entry mount;
    for (char *rest = mountinfo.data; mountinfo_next(&rest, &mount);) {
        const char *inside = path_beneath(HELPER_IMAGE "/usr", mount.point);
        if (inside && *inside && hide_again(mount.point + strlen(HELPER_IMAGE), writable, error) < 0)
            return -error->number;
    }
    return 0;
}

static int overlay_host_image(const struct rootfs_plan *plan, struct error *error)
{
    bool writable = plan->spec->writable_root;
    if (host_layer_await(plan->host_layer_fd, error) < 0 ||
        mount_overlay(HOST_LAYER_ROOT, ROOT_UPPER, HELPER_NEW_ROOT, error) < 0 ||
        make_folders(HELPER_NEW_ROOT "/usr", error) < 0 ||
        mount_overlay(HOST_LAYER_USR ":" HELPER_LOWER, USR_UPPER, HELPER_NEW_ROOT "/usr", error) < 0)
        return -error->number;
    return restore_usr_mounts(writable, error);
}

static int mount_overlays(const struct rootfs_plan *plan, struct error *error)
{
    AUTO_CLOSE int lower = open(HELPER_LOWER, O_PATH | O_CLOEXEC);
    if (detached_mount_attach(plan->lower_fd, lower) < 0)
        return error_errno(error, "cannot mount the image");
    return plan->spec->image ? mount_overlay(HELPER_LOWER, ROOT_UPPER, HELPER_NEW_ROOT, error)
                             : overlay_host_image(plan, error);
}

static const struct {
    const char *on_disk, *path;
    mode_t mode;
} disk_folders[] = {
    {HELPER_DISK "/tmp", AGENT_DISK_DIR, 01777},
    {HELPER_DISK "/home", SANDBOX_HOME, 0755},
};

/* These describe the host to any user. Only the host's root may open the other such files. */
static const char *const masked_files[] = {"proc/cmdline", "proc/keys", "proc/key-users", "proc/sched_debug"};

static bool has_default_root(const struct rootfs_plan *plan)
{
    const struct sandbox_spec *spec = plan->spec;
    return plan->lower_fd < 0 && plan->mounts.count == 0 && !spec_has_bundles(spec) &&
           strcmp(spec->workdir, DEFAULT_WORKDIR) == 0 &&
           kernel_limit_cores(spec->limits.of[LIMIT_CPUS]) == DEFAULT_ROOT_CORES;
}

static int mount_sized(const char *path, mode_t mode, int64_t mib, struct error *error)
{
    struct disk_size size = kernel_limit_disk(&(struct limits){{[LIMIT_DISK_MIB] = mib}});
    /* To a tmpfs, a size of 0 means no bound. */
    AUTO_FREE char *options = alloc_printf("mode=%o,size=%" PRId64 ",nr_inodes=%" PRId64, mode,
                                           size.bytes ? size.bytes : 1, size.inodes);
    return mount_tmpfs(path, options, error);
}

/* Leaves the caller in the base. */
static int mount_base(const struct rootfs_plan *plan, struct error *error)
{
    if (mount_tmpfs(HELPER_BASE, "mode=755", error) < 0 || enter_folder(HELPER_BASE, error) < 0)
        return -error->number;
    if (has_default_root(plan))
        return 0;
    return root_make_folders(kernel_limit_cores(plan->spec->limits.of[LIMIT_CPUS]), error);
}

static int bind_root(const char *source, struct error *error)
{
    return mount_bind(source, HELPER_NEW_ROOT, error) < 0 ? -error->number
                                                          : enter_folder(HELPER_NEW_ROOT, error);
}

static int mount_default_root(struct error *error)
{
    if (bind_root(HELPER_IMAGE, error) < 0 || mount_bind(HELPER_BASE, "." AGENT_CODE_DIR, error) < 0)
        return -error->number;
    return mount_read_only("." AGENT_CODE_DIR, 0, error);
}

static int mount_overlay_root(const struct rootfs_plan *plan, struct error *error)
{
    static const char *const from_base[] = {"/sys", AGENT_CODE_DIR};
    if (make_owned_folder(ROOT_UPPER, 0755, SANDBOX_UID, error) < 0 || enter_folder(ROOT_UPPER, error) < 0)
        return -error->number;
    for (const char *const *point = root_mount_points; *point; point++)
        if (make_owned_folder(*point, 0755, SANDBOX_UID, error) < 0)
            return -error->number;
    /* The folder also hides a link that the image has there. */
    if (spec_has_bundles(plan->spec) && make_folders("." AGENT_BUNDLE_DIR, error) < 0)
        return -error->number;
    if (mount_overlays(plan, error) < 0 || enter_folder(HELPER_NEW_ROOT, error) < 0)
        return -error->number;

    for (size_t i = 0; i < LENGTH_OF(from_base); i++) {
        AUTO_FREE char *source = alloc_printf(HELPER_BASE "%s", from_base[i]);
        if (mount_bind(source, from_base[i] + 1, error) < 0 ||
            mount_read_only(from_base[i] + 1, 0, error) < 0)
            return -error->number;
    }
    return 0;
}

static int copy_device(const char *name, struct error *error)
{
    AUTO_FREE char *source = alloc_printf(HELPER_IMAGE "/dev/%s", name);
    const char *path = source + sizeof HELPER_IMAGE;
    char target[PATH_MAX] = "";
    struct stat status;
    if (lstat(source, &status) == 0 && S_ISDIR(status.st_mode))
        return make_folders(path, error);
    if (readlink(source, target, sizeof target - 1) > 0)
        return make_link(path, target, error);
    return make_file(path, 0644, slice_of(""), error) < 0 ? -error->number : mount_bind(source, path, error);
}

/* The image's /dev is read-only, so a GPU's nodes need a writable copy. */
static int mount_writable_dev(struct error *error)
{
    AUTO_CLOSE int dev = open(HELPER_IMAGE "/dev", O_PATH | O_CLOEXEC);
    AUTO_STRING_LIST struct string_list names = {0};
    if (folder_list(dev, &names, error) < 0 || mount_tmpfs("dev", "mode=755", error) < 0)
        return -error->number;
    for (size_t i = 0; i < names.count; i++)
        if (copy_device(names.items[i], error) < 0)
            return -error->number;
    return 0;
}

static int mount_own_root(const struct rootfs_plan *plan, struct error *error)
{
    if ((plan->lower_fd >= 0 ? mount_overlay_root(plan, error) : bind_root(HELPER_BASE, error)) < 0 ||
        (!plan->spec->image && helper_root_add_image(plan->root, error) < 0))
        return -error->number;
    return detached_mounts_have(&plan->mounts, ACCESS_DEVICE) ? mount_writable_dev(error)
                                                              : mount_bind(HELPER_IMAGE "/dev", "dev", error);
}

static int fill_dev(const struct rootfs_plan *plan, struct error *error)
{
    /* The host has only a few thousand terminals for everyone. */
    if (mount("devpts", "dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "ptmxmode=666,mode=620,max=32") < 0)
        return error_errno(error, "cannot mount /dev/pts");
    return mount_sized("." SANDBOX_SHM_DIR, 01777, plan->spec->shm_mib, error);
}

static int mount_disk_folders(struct error *error)
{
    for (size_t i = 0; i < LENGTH_OF(disk_folders); i++)
        if (make_owned_folder(disk_folders[i].on_disk, disk_folders[i].mode, SANDBOX_UID, error) < 0 ||
            mount_bind(disk_folders[i].on_disk, disk_folders[i].path + 1, error) < 0)
            return -error->number;
    return 0;
}

static int make_point_among_bundles(const char *path, bool is_folder, struct error *error)
{
    if (!path_beneath(AGENT_BUNDLE_DIR, path))
        return 0;
    AUTO_FREE char *point = alloc_printf(HELPER_DISK "%s", path);
    if (make_folders(point, error) < 0)
        return -error->number;
    return is_folder || rmdir(point) < 0 ? 0 : make_file(point, 0644, slice_of(""), error);
}

/* The bundles' folder is read-only from the start, so the mount points within it are made first. */
static int mount_bundles(const struct rootfs_plan *plan, struct error *error)
{
    if (make_folders(BUNDLES_ON_DISK, error) < 0 || make_folders("." AGENT_BUNDLE_DIR, error) < 0 ||
        make_point_among_bundles(plan->spec->workdir, true, error) < 0)
        return -error->number;
    for (size_t i = 0; i < plan->mounts.count; i++) {
        const struct detached_mount *mount = &plan->mounts.items[i];
        if (make_point_among_bundles(mount->path, mount->is_folder, error) < 0)
            return -error->number;
    }
    if (mount_bind(BUNDLES_ON_DISK, "." AGENT_BUNDLE_DIR, error) < 0)
        return -error->number;
    return mount_read_only("." AGENT_BUNDLE_DIR, 0, error);
}

static int mount_proc(const struct helper_root *root, struct error *error)
{
    if (mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC | root->proc_flags, NULL) < 0)
        return error_errno(error, "cannot mount /proc");
    for (size_t i = 0; i < LENGTH_OF(masked_files); i++)
        if (mount_bind("dev/null", masked_files[i], error) < 0 && error->number != ENOENT)
            return -error->number;
    return 0;
}

/* Leaves the caller in the root, which may still be writable. */
static int assemble(const struct rootfs_plan *plan, struct error *error)
{
    const struct sandbox_spec *spec = plan->spec;
    if (mount_sized(HELPER_DISK, 0755, spec->limits.of[LIMIT_DISK_MIB], error) < 0 ||
        (has_default_root(plan) ? mount_default_root(error) : mount_own_root(plan, error)) < 0 ||
        fill_dev(plan, error) < 0 || mount_disk_folders(error) < 0 ||
        (spec_has_bundles(spec) && mount_bundles(plan, error) < 0))
        return -error->number;
    return mount_proc(plan->root, error);
}

/* `usr` was opened before the volumes were mounted, since one of them may cover it now. */
static int make_usr_read_only(int usr, struct error *error)
{
    struct mount_attr change = {.attr_set = MOUNT_ATTR_RDONLY};
    if (mount_setattr(usr, "", AT_EMPTY_PATH, &change, sizeof change) < 0)
        return error_errno(error, "cannot make /usr read-only");
    return 0;
}

int rootfs_enter(const struct rootfs_plan *plan, int *code_dir_fd, enum frame_type *refusal,
                 struct error *error)
{
    const struct sandbox_spec *spec = plan->spec;
    bool is_default = has_default_root(plan);
    if (mount_base(plan, error) < 0)
        return -error->number;
    AUTO_CLOSE int code_dir = open(is_default ? "." : "." AGENT_CODE_DIR, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (code_dir < 0)
        return error_errno(error, "cannot open " AGENT_CODE_DIR);
    if (assemble(plan, error) < 0)
        return -error->number;

    bool is_usr_read_only = plan->host_layer_fd >= 0 && !spec->writable_root;
    AUTO_CLOSE int usr = is_usr_read_only ? open("usr", O_PATH | O_CLOEXEC) : -1;
    AUTO_CLOSE int workdir = job_mounts_attach(plan, refusal, error);
    if (workdir < 0 || (is_usr_read_only && make_usr_read_only(usr, error) < 0) ||
        (detached_mounts_have(&plan->mounts, ACCESS_DEVICE) && mount_read_only("dev", 0, error) < 0) ||
        (!spec->writable_root && !is_default && mount_read_only(".", 0, error) < 0) ||
        mount_pivot_here(error) < 0)
        return -error->number;
    if (fchdir(workdir) < 0)
        return error_errno(error, "cannot enter the working directory");
    *code_dir_fd = TAKE_FD(code_dir);
    return 0;
}
