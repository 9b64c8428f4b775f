/* Turns a tar's entries into files. Whatever their names and links, nothing outside the tree is touched. */
#pragma once

#include "common/base/digest.h"

#include <stdint.h>

/* The counts cover all the tars of one tree, and are bounded. */
struct unpacking {
    int root;
    int64_t bytes, entries;
};

int unpack_tar(struct unpacking *unpacking, int fd, struct error *error);

/* Unpacks an OCI layer over what is there. `digest` gets the digest of its uncompressed bytes. */
int unpack_layer(struct unpacking *unpacking, int fd, char digest[SHA256_TEXT_SIZE], struct error *error);
