/* Mounts the paths that a job chose, as the last step in building a sandbox's file system. */
#pragma once

#include "worker/runtime/native/rootfs/plan.h"

/*
 * Mounts the working directory and the detached mounts in the new root, which is the current directory and
 * still writable. Returns a descriptor of the working directory, or a negative errno and `*refusal`.
 */
int job_mounts_attach(const struct rootfs_plan *plan, enum frame_type *refusal, struct error *error);
