/*
 * A plain root is a skeleton of mount points on a small tmpfs. Jobs see it through a read-only mount, while
 * the agent keeps a descriptor into the writable one, for source files. The places that a job can write are
 * folders of a second tmpfs, the disk, so one size bounds them all.
 *
 * The usual root (skeleton.h) is the stage's image itself, which is read-only, and its small tmpfs holds only
 * source files. A layered root is an overlay instead (layers.h), and takes only those few folders from the
 * skeleton.
 */
#include "worker/runtime/native/rootfs/rootfs.h"

#include "common/alloc/alloc.h"
#include "common/base/cleanup.h"
#include "common/linux/mounts.h"
#include "common/linux/path.h"
#include "worker/guest/channel/launch.h"
#include "worker/runtime/driver/kernel_limits.h"
#include "worker/runtime/native/rootfs/attach.h"
#include "worker/runtime/native/rootfs/layers.h"
#include "worker/runtime/native/rootfs/layout.h"
#include "worker/runtime/native/rootfs/skeleton.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define BUNDLES_ON_DISK STAGE_DISK AGENT_BUNDLE_DIR

DEFINE_CLEANUP(DIR *, closedir)

static const struct place {
    const char *on_disk, *path;
    mode_t mode;
} places[] = {
    {STAGE_DISK "/tmp", AGENT_DISK_DIR, 01777},
    {STAGE_DISK "/home", SANDBOX_HOME, 0755},
};

/* Readable by anyone, and about the host. The rest of its kind only the host's root may open. */
static const char *const masked_files[] = {"proc/cmdline", "proc/keys", "proc/key-users", "proc/sched_debug"};

static int enter(const char *path, struct error *error)
{
    return chdir(path) < 0 ? error_errno(error, "cannot enter %s", path) : 0;
}

static int mount_sized(const char *path, mode_t mode, int64_t mib, struct error *error)
{
    struct disk_size size = kernel_limit_disk(&(struct limits){{[LIMIT_DISK_MIB] = mib}});
    char options[96];
    /* To a tmpfs, a size of 0 means no bound. */
    snprintf(options, sizeof options, "mode=%o,size=%" PRId64 ",nr_inodes=%" PRId64, mode,
             size.bytes ? size.bytes : 1, size.inodes);
    return mount_tmpfs(path, options, error);
}

/* Leaves the caller in it. */
static int mount_skeleton(const struct blueprint *blueprint, struct error *error)
{
    if (mount_tmpfs(STAGE_SKELETON, "mode=755", error) < 0 || enter(STAGE_SKELETON, error) < 0)
        return -error->number;
    if (skeleton_is_usual(blueprint))
        return 0;
    return skeleton_build(kernel_limit_cores(blueprint->spec->limits.of[LIMIT_CPUS]), error);
}

static int mount_usual_root(struct error *error)
{
    if (mount_bind(STAGE_IMAGE, STAGE_ROOT, error) < 0 || enter(STAGE_ROOT, error) < 0 ||
        mount_bind(STAGE_SKELETON, "." AGENT_CODE_DIR, error) < 0)
        return -error->number;
    return mount_seal("." AGENT_CODE_DIR, 0, error);
}

static int mount_plain_root(struct error *error)
{
    return mount_bind(STAGE_SKELETON, STAGE_ROOT, error) < 0 ? -error->number : enter(STAGE_ROOT, error);
}

static int mount_layered_root(const struct blueprint *blueprint, struct error *error)
{
    static const char *const from_skeleton[] = {"/sys", AGENT_CODE_DIR};
    if (make_owned_folder(LAYERS_UPPER, 0755, SANDBOX_UID, error) < 0 || enter(LAYERS_UPPER, error) < 0)
        return -error->number;
    for (const char *const *point = skeleton_mount_points; *point; point++)
        if (make_owned_folder(*point, 0755, SANDBOX_UID, error) < 0)
            return -error->number;
    /* This also hides a link that the image has there. */
    if (spec_has_bundles(blueprint->spec) && make_folders("." AGENT_BUNDLE_DIR, error) < 0)
        return -error->number;
    if (layers_mount(blueprint, error) < 0 || enter(STAGE_ROOT, error) < 0)
        return -error->number;

    for (size_t i = 0; i < LENGTH_OF(from_skeleton); i++) {
        AUTO_FREE char *source = alloc_printf(STAGE_SKELETON "%s", from_skeleton[i]);
        if (mount_bind(source, from_skeleton[i] + 1, error) < 0 ||
            mount_seal(from_skeleton[i] + 1, 0, error) < 0)
            return -error->number;
    }
    return 0;
}

/* Whatever of the host image the root does not have already. */
static int mount_host_image(const struct stage *stage, struct error *error)
{
    for (size_t i = 0; i < stage->count; i++) {
        const struct stage_entry *entry = &stage->entries[i];
        char source[sizeof STAGE_IMAGE + NAME_MAX + 1];
        snprintf(source, sizeof source, STAGE_IMAGE "/%s", entry->name);
        if (entry->link ? make_link(entry->name, entry->link, error) < 0
                        : mkdir(entry->name, 0755) == 0 && mount_bind(source, entry->name, error) < 0)
            return -error->number;
    }
    return 0;
}

static int copy_device(const struct dirent *entry, struct error *error)
{
    AUTO_FREE char *source = alloc_printf(STAGE_IMAGE "/dev/%s", entry->d_name);
    const char *path = source + sizeof STAGE_IMAGE;
    char target[PATH_MAX] = "";
    if (entry->d_type == DT_DIR)
        return make_folders(path, error);
    if (readlink(source, target, sizeof target - 1) > 0)
        return make_link(path, target, error);
    return make_file(path, 0644, slice_of(""), error) < 0 ? -error->number : mount_bind(source, path, error);
}

/* The stage's own is read-only, with no place for a GPU's nodes. */
static int mount_roomy_dev(struct error *error)
{
    CLEANUP(closedir_at) DIR *devices = opendir(STAGE_IMAGE "/dev");
    if (!devices)
        return error_errno(error, "cannot list the devices");
    if (mount_tmpfs("dev", "mode=755", error) < 0)
        return -error->number;
    for (const struct dirent *entry; (entry = readdir(devices));)
        if (copy_device(entry, error) < 0)
            return -error->number;
    return 0;
}

static int mount_own_root(const struct blueprint *blueprint, struct error *error)
{
    if ((blueprint->lower_fd >= 0 ? mount_layered_root(blueprint, error) : mount_plain_root(error)) < 0 ||
        (!blueprint->spec->image && mount_host_image(blueprint->stage, error) < 0))
        return -error->number;
    return grafts_have(&blueprint->grafts, GRAFT_DEVICE) ? mount_roomy_dev(error)
                                                         : mount_bind(STAGE_IMAGE "/dev", "dev", error);
}

static int fill_dev(const struct blueprint *blueprint, struct error *error)
{
    /* The host has only a few thousand terminals for everyone. */
    if (mount("devpts", "dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "ptmxmode=666,mode=620,max=32") < 0)
        return error_errno(error, "cannot mount /dev/pts");
    return mount_sized("." LAYOUT_SHM, 01777, blueprint->spec->shm_mib, error);
}

static int mount_places(struct error *error)
{
    for (size_t i = 0; i < LENGTH_OF(places); i++)
        if (make_owned_folder(places[i].on_disk, places[i].mode, SANDBOX_UID, error) < 0 ||
            mount_bind(places[i].on_disk, places[i].path + 1, error) < 0)
            return -error->number;
    return 0;
}

static int make_point_among_bundles(const char *path, bool is_folder, struct error *error)
{
    if (!path_beneath(AGENT_BUNDLE_DIR, path))
        return 0;
    AUTO_FREE char *point = alloc_printf(STAGE_DISK "%s", path);
    if (make_folders(point, error) < 0)
        return -error->number;
    return is_folder || rmdir(point) < 0 ? 0 : make_file(point, 0644, slice_of(""), error);
}

/* It is read-only from the start, so whatever is to be mounted within it gets its place first. */
static int mount_bundles(const struct blueprint *blueprint, struct error *error)
{
    if (make_folders(BUNDLES_ON_DISK, error) < 0 || make_folders("." AGENT_BUNDLE_DIR, error) < 0 ||
        make_point_among_bundles(blueprint->spec->workdir, true, error) < 0)
        return -error->number;
    for (size_t i = 0; i < blueprint->grafts.count; i++) {
        const struct graft *graft = &blueprint->grafts.items[i];
        if (make_point_among_bundles(graft->path, graft->is_folder, error) < 0)
            return -error->number;
    }
    if (mount_bind(BUNDLES_ON_DISK, "." AGENT_BUNDLE_DIR, error) < 0)
        return -error->number;
    return mount_seal("." AGENT_BUNDLE_DIR, 0, error);
}

static int mount_proc(const struct stage *stage, struct error *error)
{
    if (mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC | stage->proc_flags, NULL) < 0)
        return error_errno(error, "cannot mount /proc");
    for (size_t i = 0; i < LENGTH_OF(masked_files); i++)
        if (mount_bind("dev/null", masked_files[i], error) < 0 && error->number != ENOENT)
            return -error->number;
    return 0;
}

/* Leaves the caller in the root, which may still be writable. */
static int assemble(const struct blueprint *blueprint, struct error *error)
{
    const struct sandbox_spec *spec = blueprint->spec;
    if (mount_sized(STAGE_DISK, 0755, spec->limits.of[LIMIT_DISK_MIB], error) < 0 ||
        (skeleton_is_usual(blueprint) ? mount_usual_root(error) : mount_own_root(blueprint, error)) < 0 ||
        fill_dev(blueprint, error) < 0 || mount_places(error) < 0 ||
        (spec_has_bundles(spec) && mount_bundles(blueprint, error) < 0))
        return -error->number;
    return mount_proc(blueprint->stage, error);
}

/* By a descriptor from before the volumes came, since one of them may cover it now. */
static int seal_usr(int usr, struct error *error)
{
    struct mount_attr change = {.attr_set = MOUNT_ATTR_RDONLY};
    if (mount_setattr(usr, "", AT_EMPTY_PATH, &change, sizeof change) < 0)
        return error_errno(error, "cannot make /usr read-only");
    return 0;
}

int rootfs_enter(const struct blueprint *blueprint, int *code_dir_fd, enum frame_type *blame,
                 struct error *error)
{
    const struct sandbox_spec *spec = blueprint->spec;
    bool is_usual = skeleton_is_usual(blueprint);
    if (mount_skeleton(blueprint, error) < 0)
        return -error->number;
    AUTO_CLOSE int code_dir = open(is_usual ? "." : "." AGENT_CODE_DIR, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (code_dir < 0)
        return error_errno(error, "cannot open " AGENT_CODE_DIR);
    if (assemble(blueprint, error) < 0)
        return -error->number;

    bool must_seal_usr = blueprint->host_layer_fd >= 0 && !spec->writable_root;
    AUTO_CLOSE int usr = must_seal_usr ? open("usr", O_PATH | O_CLOEXEC) : -1;
    AUTO_CLOSE int workdir = attach_all(blueprint, blame, error);
    if (workdir < 0 || (must_seal_usr && seal_usr(usr, error) < 0) ||
        (grafts_have(&blueprint->grafts, GRAFT_DEVICE) && mount_seal("dev", 0, error) < 0) ||
        (!spec->writable_root && !is_usual && mount_seal(".", 0, error) < 0) || mount_pivot_here(error) < 0)
        return -error->number;
    if (fchdir(workdir) < 0)
        return error_errno(error, "cannot enter the working directory");
    *code_dir_fd = TAKE_FD(code_dir);
    return 0;
}
