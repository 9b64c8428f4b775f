/* A pass takes records from a stream in order, and adds those that may be admitted to the partition's batch.
 */
#pragma once

#include "dispatcher/partition/state.h"

/* Whether the batch can take another record. */
bool pass_has_room(const struct partition *partition);

/* Returns the stream's next entry, unless there is none or it must wait for a commit round. */
const struct stream_entry *pass_peek(struct partition *partition, struct record_stream *stream);

/* Whether a record below the scanned offset differs from the record that was scanned there. */
bool pass_finds_new_topic(const struct partition *partition, const struct stream_entry *entry);

typedef bool pass_condition_fn(const struct partition *partition);

enum pass_end {
    PASS_WAITS,    /* for Kafka, a commit round or Redis, each of which pumps the partition again */
    PASS_IS_OVER,  /* its condition no longer holds */
    PASS_AT_END,   /* of the partition */
    PASS_WENT_BACK /* the stream's next record lies below the pass */
};

/* Offers records to the flow table, from the offset `from` and for as long as `goes_on` holds. */
enum pass_end pass_run(struct partition *partition, struct record_stream *stream, int64_t from,
                       pass_condition_fn *goes_on);

/* Fills an empty batch with the deferred records that a cancel filter matches. */
void pass_read_ahead(struct partition *partition, struct record_stream *stream);
