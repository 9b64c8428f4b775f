/*
 * What makes the host image writable under an overlay. A sandbox cannot copy up what the host's root owns, so
 * this layer goes between the two: each of /usr's public folders again, empty and open to all, and a copy of
 * /etc. Files of /usr keep their owner, so a job reads no more of them than it does without a writable root.
 */
#pragma once

#include "worker/runtime/native/rootfs/helper_root.h"
#include "worker/runtime/native/rootfs/identity.h"

#define HOST_LAYER_ROOT HELPER_LAYER "/root"
#define HOST_LAYER_USR HELPER_LAYER "/usr"

/* Builds it in a child, since that can take seconds. Returns a descriptor to wait on, or a negative errno. */
int host_layer_start(const struct identity *identity, struct error *error);

int host_layer_await(int fd, struct error *error);
