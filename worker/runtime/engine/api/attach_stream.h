/*
 * Parses the engine's answer to an attach: an HTTP head, and then chunks of the container's output, each
 * behind a header of 8 bytes that names its stream.
 */
#pragma once

#include "common/base/buffer.h"

#include <stdint.h>

enum {
    DEMUX_HEADER_SIZE = 8,
    DEMUX_MAX_ERR = 300,
};

/* Returns the size of the HTTP head, 0 if more bytes are needed, or a failure with the engine's reason. */
ssize_t attach_read_head(const struct buffer *bytes, struct error *error);

/* Starts zeroed. */
struct demux {
    uint8_t header[DEMUX_HEADER_SIZE];
    size_t header_size;
    size_t left; /* bytes of the current chunk */
    struct buffer out;
    char err[DEMUX_MAX_ERR + 1]; /* the start of every other stream */
};

void demux_feed(struct demux *demux, struct slice bytes);
