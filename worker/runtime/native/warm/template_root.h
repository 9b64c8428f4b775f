/* The root file system and the rights of the templates. The root looks like an empty sandbox's. */
#pragma once

#include "worker/runtime/native/rootfs/identity.h"
#include "worker/runtime/native/rootfs/stage.h"

/* Moves the caller from `stage` into that root, for good. Its capabilities outlast an exec. */
int template_root_enter(const struct stage *stage, const struct identity *identity, struct error *error);
