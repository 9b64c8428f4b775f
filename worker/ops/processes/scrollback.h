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
    SCROLLBACK_CHARACTER_BYTES = 3, /* that a page may need from before its offset */
};

struct page {
    struct buffer bytes;
    /* The characters that end within `bytes`, so that pages read well one after another. Not repaired. */
    struct buffer text;
    uint64_t dropped; /* between the offset that was asked for and `bytes` */
    uint64_t next;
};

void page_release(struct page *page);

/* As much as takes at most `room` bytes of JSON, as text and as base64 together. `offset` is not past the
 * end. */
struct page scrollback_read(const struct scrollback *scrollback, uint64_t offset, size_t room, bool may_grow);
