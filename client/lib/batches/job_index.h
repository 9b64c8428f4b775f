/* The jobs of a batch that earlier clients sent, indexed by their text and by their position in Kafka. */
#pragma once

#include "common/base/buffer.h"
#include "common/protocol/topics.h"

#include <stdint.h>

enum indexed_job_flag {
    INDEXED_MATCHED = 1 << 0, /* this client has submitted the same job */
    INDEXED_AWAITED = 1 << 1, /* `value` is the number of the pending job that waits for the result */
    INDEXED_SAVED =
        1 << 2, /* the result came first, and `value` is its offset in the file of saved results */
};

struct indexed_job {
    uint64_t digest;
    int64_t offset;
    uint64_t value;
    int32_t partition;
    uint8_t topic; /* an enum topic */
    uint8_t flags;
    uint16_t timestamp; /* the low bits, to tell the job from a deleted topic's job at that offset */
};

/* Zeroed is empty. Add every job, sort the index, and then look jobs up. */
struct job_index {
    struct indexed_job *entries; /* sorted by position */
    size_t count, capacity;
    uint32_t *by_digest;
    size_t matched;
};

void job_index_release(struct job_index *index);

/* `place` has everything but the digest. */
int job_index_add(struct job_index *index, struct slice job, struct indexed_job place, struct error *error);
int job_index_sort(struct job_index *index, struct error *error);

/*
 * Returns 1 with the first unmatched entry of this text, and marks it as matched, so the copies of a job pair
 * up in order. White space between JSON tokens is ignored.
 */
int job_index_match(struct job_index *index, struct slice job, struct indexed_job **entry,
                    struct error *error);

struct indexed_job *job_index_find(const struct job_index *index, enum topic topic, int32_t partition,
                                   int64_t offset);
