/* The device nodes and the driver's files that make a GPU. */
#pragma once

#include "common/config/settings.h"
#include "worker/runtime/native/rootfs/detached_mount.h"

/* `name` is an index of NVIDIA's, or a CDI name such as vendor.com/gpu=0. Runs in the host's view. */
int gpu_add(struct detached_mounts *mounts, const char *name, const struct setting_list *cdi_dirs,
            struct error *error);
