/*
 * A blob that arrives in chunks: at any workers, in any order, and possibly more than once. The blob store
 * holds all of the state. Each chunk is an object, and the worker that gets the last chunk joins them. Every
 * call blocks.
 */
#pragma once

#include "worker/services/blobs/tenant_blobs.h"

struct upload_chunk {
    struct sha256_hex upload;
    int64_t offset;
    struct slice bytes;
    struct sha256_hex expected; /* the whole blob's digest, or empty */
    struct sha256_hex record;   /* identifies the job's record; empty if that cannot come again */
};

enum upload_state {
    UPLOAD_WHOLE,
    UPLOAD_INCOMPLETE,
    UPLOAD_SEEMS_REPEATED, /* there are no chunks, and an earlier upload ended with this same chunk */
};

struct upload_end {
    enum upload_state state;
    struct sha256_hex digest; /* unless it is incomplete */
    int64_t missing_offset;   /* unless it is whole */
    size_t chunk_count;
};

int upload_add(const struct tenant_blobs *tenant, const struct upload_chunk *chunk, struct error *error);

/* Never waits for a missing chunk: the caller tries again. */
int upload_finish(const struct tenant_blobs *tenant, const struct upload_chunk *last, struct upload_end *end,
                  struct error *error);

struct chunk_span {
    int64_t offset, size;
};

/* Zeroed is none. */
struct chunk_list {
    struct chunk_span *items;
    size_t count;
};

void chunks_add(struct chunk_list *chunks, struct chunk_span chunk);
void chunks_release(struct chunk_list *chunks);

/*
 * Adds to `chain` the chunks that follow each other from offset 0, until one reaches `end` or the next is
 * missing. Returns where the chain ends. It sorts `chunks`.
 */
int64_t chunks_chain(struct chunk_list *chunks, int64_t end, struct chunk_list *chain);
