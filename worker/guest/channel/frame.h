/*
 * The channel's framing: a byte stream cut into frames, each of one type and for one stream. Both ends are
 * built together, so there is no version; numbers are little-endian.
 */
#pragma once

#include "common/base/buffer.h"

#include <stdint.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "frames are copied to and from structs");

enum {
    FRAME_MAX_PAYLOAD = 65536, /* all that a peer can make the reader hold; also one full pipe */
};

struct frame_header {
    uint32_t size; /* of the payload */
    uint32_t type; /* enum frame_type */
    uint32_t stream;
};

struct frame {
    uint32_t type;
    uint32_t stream;
    struct slice payload;
};

/* Appends as many frames as the payload needs, and at least one. */
void frame_append(struct buffer *bytes, uint32_t type, uint32_t stream, const void *payload, size_t size);

/* Copies out a payload of exactly that size; false for any other. */
bool frame_unpack(const struct frame *frame, void *message, size_t size);

/* Zeroed is empty. Append to `bytes`, then take frames until none is left. */
struct frame_reader {
    struct buffer bytes;
    size_t taken;
};

/* 1 with a frame, borrowed until the reader is next used; 0 if more bytes are needed; or -EPROTO. */
int frame_reader_next(struct frame_reader *reader, struct frame *frame);

void frame_reader_release(struct frame_reader *reader);
