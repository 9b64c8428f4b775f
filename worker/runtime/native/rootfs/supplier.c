#include "worker/runtime/native/rootfs/supplier.h"

#include "common/base/cleanup.h"
#include "worker/runtime/native/rootfs/gpu.h"
#include "worker/runtime/native/rootfs/host_layer.h"
#include "worker/runtime/native/rootfs/layout.h"
#include "worker/runtime/native/rootfs/volume.h"

#include <fcntl.h>
#include <sched.h>

#define OWN_VIEW "/proc/self/ns/mnt"

int supplier_open(struct supplier *supplier, const struct identity *identity, const struct settings *settings,
                  struct error *error)
{
    AUTO_CLOSE int host = open(OWN_VIEW, O_RDONLY | O_CLOEXEC);
    int stage = host < 0 || unshare(CLONE_NEWNS) < 0 ? -1 : open(OWN_VIEW, O_RDONLY | O_CLOEXEC);
    if (stage < 0)
        return error_errno(error, "cannot make a mount namespace");
    *supplier = (struct supplier){identity, &settings->cdi_dir, TAKE_FD(host), stage, -1};
    return 0;
}

/* A helper that went on in the wrong view would build sandboxes from the wrong files. */
static void return_to_stage(const struct supplier **supplier)
{
    if (setns((*supplier)->stage_view_fd, CLONE_NEWNS) < 0)
        abort();
}

#define UNTIL_BACK_ON_STAGE CLEANUP(return_to_stage) UNUSED

static int visit_host(const struct supplier *supplier, struct error *error)
{
    return setns(supplier->host_view_fd, CLONE_NEWNS) < 0
               ? error_errno(error, "cannot reach the host's files")
               : 0;
}

static int cut_what_is_named(const struct supplier *supplier, struct blueprint *blueprint, uid_t job_uid,
                             enum frame_type *blame, struct error *error)
{
    const struct sandbox_spec *spec = blueprint->spec;
    UNTIL_BACK_ON_STAGE const struct supplier *visitor = supplier;
    if (visit_host(supplier, error) < 0)
        return -error->number;

    if (spec->image) {
        blueprint->lower_fd = volume_cut_image(spec->image, supplier->identity, job_uid, error);
        if (blueprint->lower_fd < 0) {
            *blame = FRAME_NO_IMAGE;
            return error_wrap(error, "cannot use the image");
        }
    }
    /* Before the volumes, so that none of a GPU's files is ever put into one. */
    for (const char *const *gpu = spec->gpus; *gpu; gpu++)
        if (gpu_add(&blueprint->grafts, *gpu, supplier->cdi_dirs, error) < 0)
            return error_wrap(error, "cannot use the GPU %s", *gpu);
    for (const struct mount_spec *mount = spec->mounts; mount < spec->mounts + spec->mount_count; mount++) {
        if (layout_check_mount(mount->path, error) < 0 ||
            volume_add(&blueprint->grafts, mount, supplier->identity, job_uid, error) < 0) {
            *blame = FRAME_BAD_VOLUME;
            return error_wrap(error, "cannot mount %.100s", mount->path);
        }
    }
    return 0;
}

/* Not the stage's /usr: a sandbox may not make a layer of a folder whose mounts hide something from it. */
static int cut_usr(const struct supplier *supplier, struct error *error)
{
    UNTIL_BACK_ON_STAGE const struct supplier *visitor = supplier;
    if (visit_host(supplier, error) < 0)
        return -error->number;
    AUTO_CLOSE int usr = open("/usr", O_PATH | O_DIRECTORY | O_CLOEXEC);
    int fd = graft_cut(usr, GRAFT_READ_ONLY, error);
    return fd < 0 ? error_wrap(error, "cannot use the host's /usr") : fd;
}

int supplier_fill(struct supplier *supplier, struct blueprint *blueprint, uid_t job_uid,
                  enum frame_type *blame, struct error *error)
{
    const struct sandbox_spec *spec = blueprint->spec;
    if (layout_check_workdir(blueprint->stage, spec->workdir, error) < 0) {
        *blame = FRAME_BAD_WORKDIR;
        return -error->number;
    }
    if ((spec->image || spec->mount_count > 0 || *spec->gpus) &&
        cut_what_is_named(supplier, blueprint, job_uid, blame, error) < 0)
        return -error->number;
    if (spec->image || !layout_needs_layers(blueprint))
        return 0;

    if (supplier->host_layer_fd < 0)
        supplier->host_layer_fd = host_layer_start(supplier->identity, error);
    if (supplier->host_layer_fd < 0)
        return -error->number;
    blueprint->host_layer_fd = supplier->host_layer_fd;
    blueprint->lower_fd = cut_usr(supplier, error);
    return blueprint->lower_fd < 0 ? -error->number : 0;
}
