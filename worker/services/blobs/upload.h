/*
 * A blob that arrives in chunks, at any workers, in any order, any of them more than once. The store holds
 * all of the state: each chunk is an object, and whoever has the last one joins them. Every call blocks.
 */
#pragma once

#include "worker/services/blobs/tenant_blobs.h"

#include <stddef.h>
#include <stdint.h>

struct upload_chunk {
    struct sha256_hex upload;
    int64_t offset;
    struct slice bytes;
    struct sha256_hex expected; /* the whole blob's digest, or empty */
    struct sha256_hex record;   /* tells this very job from an equal one; empty where it cannot be repeated */
};

enum upload_state {
    UPLOAD_WHOLE,
    UPLOAD_INCOMPLETE,
    UPLOAD_SEEMS_REPEATED, /* no chunk is there, and the upload before of this name had the same last chunk */
};

struct upload_end {
    enum upload_state state;
    struct sha256_hex digest; /* unless it is incomplete */
    int64_t missing_offset;   /* unless it is whole */
    size_t chunk_count;
};

int upload_add(const struct tenant_blobs *tenant_blobs, const struct upload_chunk *chunk,
               struct error *error);

/* Never waits for a chunk: call it again. */
int upload_finish(const struct tenant_blobs *tenant_blobs, const struct upload_chunk *last,
                  struct upload_end *end, struct error *error);

struct chunk {
    int64_t offset, size;
};

/* Zeroed is none. */
struct chunks {
    struct chunk *items;
    size_t count;
};

void chunks_add(struct chunks *chunks, struct chunk chunk);
void chunks_release(struct chunks *chunks);

/*
 * Adds to `chain` the chunks that follow each other from offset 0, until one reaches `end` or the next is
 * missing. Returns where the chain ends. It sorts `chunks`.
 */
int64_t chunks_link(struct chunks *chunks, int64_t end, struct chunks *chain);
