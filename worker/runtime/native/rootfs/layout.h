/* Where in a sandbox its working directory and its volumes may be. Errors are for the job's author. */
#pragma once

#include "worker/runtime/native/rootfs/blueprint.h"

#define LAYOUT_SHM "/dev/shm"

enum {
    LAYOUT_MAX_PATH = 1024, /* leaves most of PATH_MAX to the paths within it */
};

int layout_check_workdir(const struct stage *stage, const char *workdir, struct error *error);
int layout_check_mount(const char *path, struct error *error);

/* Whether `path` is in one of the folders that every job can write to. */
bool layout_is_scratch(const char *path);

/* Whether the sandbox needs more of the host image than a read-only view of it, as it is, can give. */
bool layout_needs_layers(const struct blueprint *blueprint);

/* The innermost of the first `count` grafts that holds `path`, or NULL. */
const struct graft *layout_holder(const struct grafts *grafts, size_t count, const char *path);
