/* The most recent bytes of one of a process's streams, and the pages in which they are read. */
#pragma once

#include "common/base/buffer.h"

#include <stdint.h>

/* Zeroed is empty. Offsets count from the stream's first byte. */
struct scrollback {
    struct evbuffer *bytes;
    uint64_t end;
};

void scrollback_release(struct scrollback *scrollback);
void scrollback_append(struct scrollback *scrollback, struct slice bytes);
size_t scrollback_size(const struct scrollback *scrollback);

/* Drops all but the last `size` bytes. */
void scrollback_keep(struct scrollback *scrollback, uint64_t size);

enum {
    SCROLLBACK_CHARACTER_BYTES = 3, /* of a character that began before a page's offset */
};

struct scrollback_page {
    struct buffer bytes;
    /* The characters that end within `bytes`, so that the pages' texts join up. It may be invalid UTF-8. */
    struct buffer text;
    uint64_t dropped; /* between the offset that was asked for and `bytes` */
    uint64_t next;
};

void scrollback_page_release(struct scrollback_page *page);

/* Reads as much as fits `room` bytes of JSON, as text and base64 together. `offset` is not past the end. */
struct scrollback_page scrollback_read(const struct scrollback *scrollback, uint64_t offset, size_t room,
                                       bool may_grow);
