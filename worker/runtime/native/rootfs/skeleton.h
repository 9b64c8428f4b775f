/*
 * What a root has besides its image: the mount points, and the count of CPUs.
 *
 * Most sandboxes want the very same, so the stage's image has those already, and is their root as it is.
 */
#pragma once

#include "worker/runtime/native/rootfs/blueprint.h"

/* Parents first, and NULL last. */
extern const char *const skeleton_mount_points[];

/* Both work in the current folder. */
int skeleton_build(int cores, struct error *error);
int skeleton_build_usual(struct error *error);

bool skeleton_is_usual(const struct blueprint *blueprint);
