/* A sandbox's file system, built by its first process from the stage. */
#pragma once

#include "worker/runtime/native/rootfs/plan.h"

/*
 * Leaves the caller in the working directory of its new root. `code_dir_fd` is for AGENT_FD_CODE_DIR. Where a
 * failure is the job's, `*blame` becomes the frame that reports it.
 */
int rootfs_enter(const struct rootfs_plan *plan, int *code_dir_fd, enum frame_type *refusal,
                 struct error *error);
