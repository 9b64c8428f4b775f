/*
 * A plan has all that a sandbox's first process builds its file system from. The helper completes it before
 * the clone. For volumes, GPUs and images, the helper briefly enters a mount namespace that shows the host.
 */
#pragma once

#include "common/config/settings.h"
#include "worker/guest/channel/messages.h"
#include "worker/runtime/driver/spec.h"
#include "worker/runtime/native/rootfs/detached_mount.h"
#include "worker/runtime/native/rootfs/helper_root.h"
#include "worker/runtime/native/rootfs/identity.h"

struct rootfs_plan {
    const struct helper_root *root;
    const struct sandbox_spec *spec; /* its `image` is an imported image's folder, or NULL */
    struct detached_mounts mounts;
    int lower_fd;      /* for an overlay, the imported image or the host's /usr; else -1 */
    int host_layer_fd; /* borrowed, for an overlay of the host image: see host_layer.h */
};

/* What the helper keeps for all its plans. */
struct rootfs_planner {
    const struct identity *identity;
    const struct setting_list *cdi_dirs;
    int host_ns_fd, helper_ns_fd;
    int host_layer_fd; /* -1 until a sandbox needs it */
};

/* Keeps the caller's mount namespace as the host's, and enters a new one for the helper root. */
int rootfs_planner_open(struct rootfs_planner *planner, const struct identity *identity,
                        const struct settings *settings, struct error *error);

/* Completes a plan that has its first two fields. If the job is at fault, `*refusal` is the frame to send. */
int rootfs_plan_complete(struct rootfs_planner *planner, struct rootfs_plan *plan, uid_t job_uid,
                         enum frame_type *refusal, struct error *error);
