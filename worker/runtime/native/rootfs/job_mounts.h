/* The last steps of a sandbox's file system: the paths that a job chose. */
#pragma once

#include "worker/runtime/native/rootfs/plan.h"

/*
 * Mounts the working directory and the grafts in the root, which is the current directory and still writable.
 * Returns a descriptor of the working directory, or a negative errno and in `*blame` the frame that reports
 * it.
 */
int job_mounts_attach(const struct rootfs_plan *plan, enum frame_type *refusal, struct error *error);
