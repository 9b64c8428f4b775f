/* Where the template lives, and as whom: in what an empty sandbox of the host image looks like. */
#pragma once

#include "worker/runtime/native/rootfs/identity.h"
#include "worker/runtime/native/rootfs/stage.h"

/* Moves the caller there from the stage, for good. Its rights outlast an exec. */
int template_root_enter(const struct stage *stage, const struct identity *identity, struct error *error);
