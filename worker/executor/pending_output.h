/*
 * Output that waits to become events, in chunks that are cut between characters. It is bounded by dropping
 * the oldest, so that what a program wrote last always gets through. Pure. Zeroed is empty.
 */
#pragma once

#include "common/protocol/event.h"

enum {
    MAX_CHUNK_BYTES = 24 << 10, /* eight times this, its worst as JSON, fits the smallest record */
};

struct chunk {
    struct chunk *next;
    enum event_stream stream;
    uint64_t offset;
    uint64_t dropped_before;
    struct buffer bytes;
};

struct pending_stream {
    uint64_t offset;          /* of the first byte that is in no chunk yet */
    uint64_t taken;           /* the end of the last chunk that was taken */
    struct buffer unfinished; /* the start of a character */
    struct chunk *newest;
};

struct pending_output {
    struct chunk *oldest, *newest;
    size_t chunks, bytes;
    struct pending_stream streams[EVENT_STREAM_COUNT];
};

void pending_output_release(struct pending_output *pending);

void pending_output_add(struct pending_output *pending, enum event_stream stream, struct slice bytes);
void pending_output_skip(struct pending_output *pending, enum event_stream stream, uint64_t size);

/* Drops down to `most` bytes, from the stream that floods before the other. */
void pending_output_trim(struct pending_output *pending, enum event_stream flooding, size_t most);

/* Nothing more will come: adds half characters, and an empty chunk where a stream's end was dropped. */
void pending_output_finish(struct pending_output *pending);

/* The oldest chunk, or NULL. */
struct chunk *pending_output_take(struct pending_output *pending);

void chunk_destroy(struct chunk *chunk);
DEFINE_CLEANUP(struct chunk *, chunk_destroy)
