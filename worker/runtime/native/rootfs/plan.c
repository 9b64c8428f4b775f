#include "worker/runtime/native/rootfs/plan.h"

#include "common/linux/beneath.h"
#include "common/linux/path.h"
#include "worker/runtime/driver/mount_rules.h"
#include "worker/runtime/native/rootfs/gpu.h"
#include "worker/runtime/native/rootfs/host_layer.h"
#include "worker/runtime/native/rootfs/volume.h"

#include <fcntl.h>
#include <sched.h>

#define OWN_MOUNT_NS "/proc/self/ns/mnt"

int rootfs_planner_open(struct rootfs_planner *planner, const struct identity *identity,
                        const struct settings *settings, struct error *error)
{
    AUTO_CLOSE int host = open(OWN_MOUNT_NS, O_RDONLY | O_CLOEXEC);
    int root = host < 0 || unshare(CLONE_NEWNS) < 0 ? -1 : open(OWN_MOUNT_NS, O_RDONLY | O_CLOEXEC);
    if (root < 0)
        return error_errno(error, "cannot make a mount namespace");
    *planner = (struct rootfs_planner){identity, &settings->cdi_dir, TAKE_FD(host), root, -1};
    return 0;
}

/* A helper that went on in the host's namespace would build sandboxes from the wrong files. */
static void leave_host(const struct rootfs_planner **planner)
{
    if (setns((*planner)->helper_ns_fd, CLONE_NEWNS) < 0)
        abort();
}

static int enter_host(const struct rootfs_planner *planner, struct error *error)
{
    return setns(planner->host_ns_fd, CLONE_NEWNS) < 0 ? error_errno(error, "cannot reach the host's files")
                                                       : 0;
}

static int copy_host_mounts(const struct rootfs_planner *planner, struct rootfs_plan *plan, uid_t job_uid,
                            enum frame_type *refusal, struct error *error)
{
    const struct sandbox_spec *spec = plan->spec;
    CLEANUP(leave_host) UNUSED const struct rootfs_planner *in_host = planner;
    if (enter_host(planner, error) < 0)
        return -error->number;

    if (spec->image) {
        plan->lower_fd = volume_copy_image(spec->image, planner->identity, job_uid, error);
        if (plan->lower_fd < 0) {
            *refusal = FRAME_NO_IMAGE;
            return error_wrap(error, "cannot use the image");
        }
    }
    /* GPUs come before the volumes, so that none of a GPU's files is ever put into a volume. */
    for (const char *const *gpu = spec->gpus; *gpu; gpu++)
        if (gpu_add(&plan->mounts, *gpu, planner->cdi_dirs, error) < 0)
            return error_wrap(error, "cannot use the GPU %s", *gpu);
    for (const struct mount_spec *mount = spec->mounts; mount < spec->mounts + spec->mount_count; mount++) {
        if (mount_rules_check_volume(RULES_NATIVE, spec, mount, error) < 0 ||
            volume_add(&plan->mounts, mount, planner->identity, job_uid, error) < 0) {
            *refusal = FRAME_BAD_VOLUME;
            return error_wrap(error, "cannot mount %.100s", mount->path);
        }
    }
    return 0;
}

/* The helper root's /usr will not do: a sandbox may not overlay a folder whose mounts hide something. */
static int copy_usr(const struct rootfs_planner *planner, struct error *error)
{
    CLEANUP(leave_host) UNUSED const struct rootfs_planner *in_host = planner;
    if (enter_host(planner, error) < 0)
        return -error->number;
    AUTO_CLOSE int usr = open("/usr", O_PATH | O_DIRECTORY | O_CLOEXEC);
    int fd = detached_mount_copy(usr, ACCESS_READ_ONLY, error);
    return fd < 0 ? error_wrap(error, "cannot use the host's /usr") : fd;
}

static bool is_missing_in_image(const struct helper_root *root, const char *path)
{
    if (path_beneath("/dev", path) || !helper_root_is_in_image(root, path))
        return false;
    AUTO_CLOSE int image = open(HELPER_IMAGE, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd = beneath_open(image, path + 1, O_PATH, LINKS_ROOTED);
    return fd < 0;
}

/* Whether the host image must be changed: by the job, or to make a mount point. */
static bool needs_overlay(const struct rootfs_plan *plan)
{
    for (size_t i = 0; i < plan->mounts.count; i++)
        if (is_missing_in_image(plan->root, plan->mounts.items[i].path))
            return true;
    return plan->spec->writable_root || is_missing_in_image(plan->root, plan->spec->workdir);
}

int rootfs_plan_complete(struct rootfs_planner *planner, struct rootfs_plan *plan, uid_t job_uid,
                         enum frame_type *refusal, struct error *error)
{
    const struct sandbox_spec *spec = plan->spec;
    const char *const *image_names = string_list_items(&plan->root->names);
    if (mount_rules_check_workdir(RULES_NATIVE, spec, image_names, error) < 0) {
        *refusal = FRAME_BAD_WORKDIR;
        return -error->number;
    }
    if ((spec->image || spec->mount_count > 0 || *spec->gpus) &&
        copy_host_mounts(planner, plan, job_uid, refusal, error) < 0)
        return -error->number;
    if (spec->image || !needs_overlay(plan))
        return 0;

    if (planner->host_layer_fd < 0)
        planner->host_layer_fd = host_layer_start(planner->identity, error);
    if (planner->host_layer_fd < 0)
        return -error->number;
    plan->host_layer_fd = planner->host_layer_fd;
    plan->lower_fd = copy_usr(planner, error);
    return plan->lower_fd < 0 ? -error->number : 0;
}
