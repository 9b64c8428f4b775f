/* Builds a sandbox's file system, in its first process. */
#pragma once

#include "worker/runtime/native/rootfs/plan.h"

/*
 * Leaves the caller in the working directory of its new root. `code_dir_fd` is for AGENT_FD_CODE_DIR. If the
 * job is at fault, `*refusal` becomes the frame that says so.
 */
int rootfs_enter(const struct rootfs_plan *plan, int *code_dir_fd, enum frame_type *refusal,
                 struct error *error);
