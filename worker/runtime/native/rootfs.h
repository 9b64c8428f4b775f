/* A sandbox's file system, built by its first process from the stage. */
#pragma once

#include "common/protocol/limits.h"
#include "worker/runtime/native/stage.h"

enum {
    ROOTFS_MAX_WORKDIR = 1024, /* leaves most of PATH_MAX to the paths within it */
};

/* Fails, with a reason for the job's author, if a sandbox cannot have that working directory. */
int rootfs_check_workdir(const struct stage *stage, const char *workdir, struct error *error);

/* Leaves the caller in the working directory of its new root. `code_dir_fd` is for AGENT_FD_CODE_DIR. */
int rootfs_enter(const struct stage *stage, const struct limits *limits, const char *workdir,
                 int *code_dir_fd, struct error *error);
