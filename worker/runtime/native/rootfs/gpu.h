/* Finds the device nodes and the driver files that a sandbox needs for a GPU. */
#pragma once

#include "common/config/settings.h"
#include "worker/runtime/native/rootfs/detached_mount.h"

/* `name` is an NVIDIA index, or a CDI name such as vendor.com/gpu=0. Runs in the host's mount namespace. */
int gpu_add(struct detached_mounts *mounts, const char *name, const struct setting_list *cdi_dirs,
            struct error *error);
