/*
 * Output that waits to become events, in chunks that are cut between characters. The oldest is dropped first,
 * so that what a program wrote last always gets through. Zeroed is empty.
 */
#pragma once

#include "common/protocol/event.h"

enum {
    MAX_CHUNK_BYTES = 24 << 10, /* as JSON a chunk can grow eightfold, and must fit the smallest record */
};

struct output_chunk {
    struct output_chunk *next;
    enum event_stream stream;
    uint64_t offset;
    uint64_t dropped_before;
    struct buffer bytes;
};

struct pending_stream {
    uint64_t offset;          /* of the first byte that is in no chunk yet */
    uint64_t taken;           /* the end of the last chunk that was taken */
    struct buffer unfinished; /* the start of a character */
    struct output_chunk *newest;
};

struct pending_output {
    struct output_chunk *oldest, *newest;
    size_t chunks, bytes;
    struct pending_stream streams[EVENT_STREAM_COUNT];
};

void pending_output_release(struct pending_output *pending);

void pending_output_add(struct pending_output *pending, enum event_stream stream, struct slice bytes);

/* Drops chunks until `most` bytes are left, first from the stream that is flooding. */
void pending_output_trim(struct pending_output *pending, enum event_stream flooding, size_t most);

/* Ends the output. It adds any half character, and an empty chunk if a stream's end was dropped. */
void pending_output_finish(struct pending_output *pending);

/* Takes the oldest chunk, or returns NULL. */
struct output_chunk *pending_output_take(struct pending_output *pending);

void output_chunk_destroy(struct output_chunk *chunk);
DEFINE_CLEANUP(struct output_chunk *, output_chunk_destroy)
