/* Moving content a block at a time, so that none has to fit in memory. These calls block. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/digest.h"

#include <stdatomic.h>
#include <stdint.h>

#define WHOLE INT64_MAX /* as a length */

struct range {
    int64_t offset, length;
};

/* Where bytes go. */
struct sink {
    int (*take)(void *context, struct slice bytes, struct error *error);
    void *context;
};

/* Content at hand, in memory or in a file. */
struct payload {
    struct slice bytes; /* if absent, they are in `fd` */
    int fd;
    int64_t size;
    char sha256[SHA256_TEXT_SIZE]; /* set by payload_digest() */
};

struct sink buffer_sink(struct buffer *buffer);

/* Writes all of it, and leaves the descriptor's own offset alone. -1 with errno on failure. */
int stream_write(int fd, int64_t offset, struct slice bytes);

/* The file must hold the whole range. -ECANCELED once `stop` is set. */
int stream_read(int fd, struct range range, struct sink sink, const atomic_bool *stop, struct error *error);

struct payload payload_of_bytes(struct slice bytes);
int payload_write_to(const struct payload *payload, struct sink sink, const atomic_bool *stop,
                     struct error *error);
int payload_digest(struct payload *payload, const atomic_bool *stop, struct error *error);
