/* Splits what an attached container sends: chunks of one stream each, behind a header of 8 bytes. */
#pragma once

#include "common/base/buffer.h"

#include <stdint.h>

enum {
    DEMUX_HEADER_SIZE = 8,
    DEMUX_MAX_ERR = 300,
};

/* Zeroed is at the start. */
struct demux {
    uint8_t header[DEMUX_HEADER_SIZE];
    size_t header_size;
    size_t left; /* of the current chunk */
    struct buffer out;
    char err[DEMUX_MAX_ERR + 1]; /* the start of every other stream */
};

void demux_feed(struct demux *demux, struct slice bytes);
