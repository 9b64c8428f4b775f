/*
 * The host layer makes the host image writable in an overlay. A sandbox cannot copy up what the host's root
 * owns, so this layer has a copy of /etc, and each public folder of /usr again, empty and open to all. Files
 * of /usr keep their owner, so a job can read no more of them than without a writable root.
 */
#pragma once

#include "worker/runtime/native/rootfs/helper_root.h"
#include "worker/runtime/native/rootfs/identity.h"

#define HOST_LAYER_ROOT HELPER_LAYER "/root"
#define HOST_LAYER_USR HELPER_LAYER "/usr"

/* Builds the layer in a child, as that takes seconds. Returns a descriptor or a negative errno. */
int host_layer_start(const struct identity *identity, struct error *error);

int host_layer_await(int fd, struct error *error);
