/*
 * Gets from the host what a sandbox needs beyond the stage. The helper's own root is the stage, so for that
 * it steps into a mount namespace that shows the host, and back. A plain sandbox needs none of it.
 */
#pragma once

#include "common/config/settings.h"
#include "worker/guest/channel/messages.h"
#include "worker/runtime/native/rootfs/blueprint.h"
#include "worker/runtime/native/rootfs/identity.h"

struct supplier {
    const struct identity *identity;
    const struct setting_list *cdi_dirs;
    int host_view_fd, stage_view_fd;
    int host_layer_fd; /* -1 until a sandbox needs it */
};

/* Remembers the caller's mount namespace as the host's view, and moves it to a new one, for the stage. */
int supplier_open(struct supplier *supplier, const struct identity *identity, const struct settings *settings,
                  struct error *error);

/* Completes a blueprint that has its stage and spec. On failure, `*blame` is the frame that reports it. */
int supplier_fill(struct supplier *supplier, struct blueprint *blueprint, uid_t job_uid,
                  enum frame_type *blame, struct error *error);
