/* Finds the files of its host that Podman has put in the container by itself, as its mounts.conf says. */
#pragma once

#include "common/base/buffer.h"

/* Appends the payload of FRAME_HOST_MOUNTS. The NULL-terminated `expected` name the sandbox's own mounts. */
int host_mounts_list(char *const *expected, const char *own_dir, struct buffer *paths);
