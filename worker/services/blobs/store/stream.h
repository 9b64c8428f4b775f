/* Moves content a block at a time, so that it never has to fit in memory. These calls block. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/digest.h"

#include <stdatomic.h>
#include <stdint.h>

#define WHOLE INT64_MAX /* as a length */

struct byte_range {
    int64_t offset, length;
};

struct byte_sink {
    int (*take)(void *context, struct slice bytes, struct error *error);
    void *context;
};

/* Content that is in memory or in a file. */
struct blob_content {
    struct slice bytes; /* if absent, they are in `fd` */
    int fd;
    int64_t size;
    char sha256[SHA256_TEXT_SIZE]; /* set by content_digest() */
};

struct byte_sink buffer_sink(struct buffer *buffer);

/* Writes all the bytes, and leaves the descriptor's own offset alone. -1 with errno on failure. */
int stream_write(int fd, int64_t offset, struct slice bytes);

/* The file must hold the whole range. -ECANCELED once `stop` is set. */
int stream_read(int fd, struct byte_range range, struct byte_sink sink, const atomic_bool *stop,
                struct error *error);

struct blob_content content_of_bytes(struct slice bytes);
int content_write_to(const struct blob_content *content, struct byte_sink sink, const atomic_bool *stop,
                     struct error *error);
int content_digest(struct blob_content *content, const atomic_bool *stop, struct error *error);
