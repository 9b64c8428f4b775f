/* Turns a tar's entries into files. Whatever their names and links, nothing outside the tree is touched. */
#pragma once

#include "common/base/digest.h"

#include <stdint.h>

/* The counts run over all the tars of one tree, and bound it. */
struct unpacking {
    int root;
    int64_t bytes, entries;
};

int unpack_tar(struct unpacking *unpacking, int fd, struct error *error);

/* A layer of an OCI image, on top of what is there. `digest` is of its uncompressed bytes. */
int unpack_layer(struct unpacking *unpacking, int fd, char digest[SHA256_TEXT_SIZE], struct error *error);
