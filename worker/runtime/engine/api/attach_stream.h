/* The engine's answer to an attach, which libcurl leaves unread. */
#pragma once

#include "common/base/buffer.h"

#include <stdint.h>

enum {
    DEMUX_HEADER_SIZE = 8,
    DEMUX_MAX_ERR = 300,
};

/* The size of its head, 0 if more is needed, or a failure with the engine's reason. */
ssize_t attach_read_head(const struct buffer *bytes, struct error *error);

/* Zeroed is at the start. */
struct demux {
    uint8_t header[DEMUX_HEADER_SIZE];
    size_t header_size;
    size_t left; /* of the current chunk */
    struct buffer out;
    char err[DEMUX_MAX_ERR + 1]; /* the start of every other stream */
};

void demux_feed(struct demux *demux, struct slice bytes);
