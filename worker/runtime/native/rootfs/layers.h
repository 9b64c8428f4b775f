/* A root that can be changed: an overlay of the image, with its changes on the sandbox's disk. */
#pragma once

#include "worker/runtime/native/rootfs/blueprint.h"

/* What is put here before layers_mount() appears in the root, and hides any file or link of the image's. */
#define LAYERS_UPPER STAGE_DISK "/upper"

/* Mounts it on STAGE_ROOT. */
int layers_mount(const struct blueprint *blueprint, struct error *error);
