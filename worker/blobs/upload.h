/*
 * A blob that arrives in chunks, at any workers, in any order, any of them more than once. The store holds
 * all of the state: each chunk is an object, and whoever has the last one joins them. Every call blocks.
 */
#pragma once

#include "worker/blobs/vault.h"

struct upload_chunk {
    struct hashed upload;
    int64_t offset;
    struct slice bytes;
    struct hashed expected; /* the whole blob's digest, or empty */
    struct hashed record;   /* tells this very job from an equal one; empty where it cannot be repeated */
};

enum upload_state {
    UPLOAD_WHOLE,
    UPLOAD_INCOMPLETE,
    UPLOAD_SEEMS_REPEATED, /* no chunk is there, and the upload before of this name had the same last chunk */
};

struct upload_end {
    enum upload_state state;
    struct hashed digest;   /* unless it is incomplete */
    int64_t missing_offset; /* unless it is whole */
    size_t chunk_count;
};

int upload_add(const struct vault *vault, const struct upload_chunk *chunk, struct error *error);

/* Never waits for a chunk: call it again. */
int upload_finish(const struct vault *vault, const struct upload_chunk *last, struct upload_end *end,
                  struct error *error);
