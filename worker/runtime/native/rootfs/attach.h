/* The last steps of a sandbox's file system: the paths that a job chose. */
#pragma once

#include "worker/guest/channel/messages.h"
#include "worker/runtime/native/rootfs/blueprint.h"

/*
 * Mounts the working directory and the grafts in the root, which is the current directory and still writable.
 * Returns a descriptor of the working directory, or a negative errno and in `*blame` the frame that reports
 * it.
 */
int attach_all(const struct blueprint *blueprint, enum frame_type *blame, struct error *error);
