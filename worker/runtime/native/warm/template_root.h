/* The root file system and the rights of the templates. The root looks like an empty sandbox's. */
#pragma once

#include "worker/runtime/native/rootfs/helper_root.h"
#include "worker/runtime/native/rootfs/identity.h"

/* Moves the caller from `root` into that root, for good. Its capabilities outlast an exec. */
int template_root_enter(const struct helper_root *root, const struct identity *identity, struct error *error);
