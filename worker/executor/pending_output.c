#include "worker/executor/pending_output.h"

#include "common/alloc/alloc.h"
#include "common/base/utf8.h"

#include <sys/param.h>

enum {
    /* Above this many chunks, alternating writes to the two streams are joined, and their order is lost. */
    MAX_ORDERED_CHUNKS = 64,
};

void output_chunk_destroy(struct output_chunk *chunk)
{
    buffer_release(&chunk->bytes);
    free(chunk);
}

/* `before` is NULL for the oldest. */
static struct output_chunk *unlink_after(struct pending_output *pending, struct output_chunk *before)
{
    struct output_chunk **link = before ? &before->next : &pending->oldest, *chunk = *link;
    *link = chunk->next;
    if (pending->newest == chunk)
        pending->newest = before;
    if (pending->streams[chunk->stream].newest == chunk)
        pending->streams[chunk->stream].newest = NULL;
    pending->chunks--;
    pending->bytes -= chunk->bytes.size;
    return chunk;
}

void pending_output_release(struct pending_output *pending)
{
    while (pending->oldest)
        output_chunk_destroy(unlink_after(pending, NULL));
    for (int i = 0; i < EVENT_STREAM_COUNT; i++)
        buffer_release(&pending->streams[i].unfinished);
}

static struct output_chunk *begin_chunk(struct pending_output *pending, enum event_stream stream)
{
    struct output_chunk *chunk = NEW(struct output_chunk);
    *chunk = (struct output_chunk){.stream = stream, .offset = pending->streams[stream].offset};
    *(pending->newest ? &pending->newest->next : &pending->oldest) = chunk;
    pending->newest = pending->streams[stream].newest = chunk;
    pending->chunks++;
    return chunk;
}

static struct output_chunk *chunk_for(struct pending_output *pending, enum event_stream stream, size_t size)
{
    struct output_chunk *last = pending->streams[stream].newest;
    bool joins = last && last->bytes.size + size <= MAX_CHUNK_BYTES &&
                 (last == pending->newest || pending->chunks >= MAX_ORDERED_CHUNKS);
    return joins ? last : begin_chunk(pending, stream);
}

static void append(struct pending_output *pending, enum event_stream stream, struct slice piece)
{
    struct output_chunk *chunk = chunk_for(pending, stream, piece.size);
    buffer_append(&chunk->bytes, piece.data, piece.size);
    alloc_require(!chunk->bytes.failed);
    pending->bytes += piece.size;
    pending->streams[stream].offset += piece.size;
}

void pending_output_add(struct pending_output *pending, enum event_stream stream, struct slice bytes)
{
    struct buffer *unfinished = &pending->streams[stream].unfinished;
    AUTO_BUFFER struct buffer joined = buffer_take(unfinished);
    if (joined.size > 0) {
        buffer_append(&joined, bytes.data, bytes.size);
        bytes = buffer_slice(&joined);
    }
    for (struct slice piece; (piece = utf8_head(bytes, MIN(bytes.size, MAX_CHUNK_BYTES))).size > 0;) {
        append(pending, stream, piece);
        bytes = slice_skip(bytes, piece.size);
    }
    if (bytes.size > 0)
        buffer_append(unfinished, bytes.data, bytes.size);
    alloc_require(!joined.failed && !unfinished->failed);
}

void pending_output_trim(struct pending_output *pending, enum event_stream flooding, size_t most)
{
    const struct output_chunk *spared = pending->streams[flooding].newest;
    for (struct output_chunk *before = NULL, *at = pending->oldest; at && pending->bytes > most;
         at = before ? before->next : pending->oldest) {
        if (at->stream == flooding && at != spared)
            output_chunk_destroy(unlink_after(pending, before));
        else
            before = at;
    }
    while (pending->oldest && pending->bytes > most)
        output_chunk_destroy(unlink_after(pending, NULL));
}

void pending_output_finish(struct pending_output *pending)
{
    for (enum event_stream stream = 0; stream < EVENT_STREAM_COUNT; stream++) {
        struct pending_stream *state = &pending->streams[stream];
        AUTO_BUFFER struct buffer rest = buffer_take(&state->unfinished);
        if (rest.size > 0 || state->offset > state->taken)
            append(pending, stream, buffer_slice(&rest));
    }
}

struct output_chunk *pending_output_take(struct pending_output *pending)
{
    if (!pending->oldest)
        return NULL;
    struct output_chunk *chunk = unlink_after(pending, NULL);
    struct pending_stream *state = &pending->streams[chunk->stream];
    chunk->dropped_before = chunk->offset - state->taken;
    state->taken = chunk->offset + chunk->bytes.size;
    return chunk;
}
