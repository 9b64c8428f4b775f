#include "worker/runtime/native/rootfs/layers.h"

#include "common/alloc/alloc.h"
#include "common/linux/kernel_file.h"
#include "common/linux/mountinfo.h"
#include "common/linux/mounts.h"
#include "common/linux/path.h"
#include "worker/runtime/native/rootfs/host_image.h"
#include "worker/runtime/native/rootfs/host_layer.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define USR_UPPER STAGE_DISK "/upper-usr"

static int mount_overlay(const char *lower, const char *upper, const char *path, struct error *error)
{
    AUTO_FREE char *work = alloc_printf("%s-work", upper);
    AUTO_FREE char *options =
        alloc_printf("userxattr,lowerdir=%s,upperdir=%s,workdir=%s", lower, upper, work);
    if (make_folders(work, error) < 0 || make_owned_folder(upper, 0755, SANDBOX_UID, error) < 0)
        return -error->number;
    if (mount("overlay", path, "overlay", MS_NOSUID | MS_NODEV, options) < 0)
        return error_errno(error, "cannot mount an overlay on %s/", path + strlen(STAGE_ROOT));
    return 0;
}

static int cover(const char *path, bool writable, struct error *error)
{
    AUTO_FREE char *target = alloc_printf(STAGE_ROOT "%s", path);
    if (writable && host_image_hides(path + 1)) {
        char empty[] = STAGE_DISK "/cover-XXXXXX";
        if (!mkdtemp(empty) || chmod(empty, 0777) < 0)
            return error_errno(error, "cannot make a folder on the disk");
        return mount_bind(empty, target, error);
    }
    AUTO_FREE char *source = alloc_printf(STAGE_IMAGE "%s", path);
    return access(source, F_OK) < 0 ? 0 : mount_bind(source, target, error);
}

/* An overlay looks through mounts, so whatever one hides in the stage's /usr is covered again. */
static int restore_covers(bool writable, struct error *error)
{
    AUTO_BUFFER struct buffer mountinfo = {0};
    if (kernel_file_read(AT_FDCWD, "/proc/self/mountinfo", &mountinfo, error) < 0)
        return -error->number;
    struct mount_entry mount;
    for (char *rest = mountinfo.data; mountinfo_next(&rest, &mount);) {
        const char *inside = path_beneath(STAGE_IMAGE "/usr", mount.point);
        if (inside && *inside && cover(mount.point + strlen(STAGE_IMAGE), writable, error) < 0)
            return -error->number;
    }
    return 0;
}

static int mount_host_image(const struct blueprint *blueprint, struct error *error)
{
    bool writable = blueprint->spec->writable_root;
    if (host_layer_await(blueprint->host_layer_fd, error) < 0 ||
        mount_overlay(HOST_LAYER_ROOT, LAYERS_UPPER, STAGE_ROOT, error) < 0 ||
        make_folders(STAGE_ROOT "/usr", error) < 0 ||
        mount_overlay(HOST_LAYER_USR ":" STAGE_LOWER, USR_UPPER, STAGE_ROOT "/usr", error) < 0)
        return -error->number;
    return restore_covers(writable, error);
}

int layers_mount(const struct blueprint *blueprint, struct error *error)
{
    AUTO_CLOSE int lower = open(STAGE_LOWER, O_PATH | O_CLOEXEC);
    if (graft_attach(blueprint->lower_fd, lower) < 0)
        return error_errno(error, "cannot mount the image");
    return blueprint->spec->image ? mount_overlay(STAGE_LOWER, LAYERS_UPPER, STAGE_ROOT, error)
                                  : mount_host_image(blueprint, error);
}
