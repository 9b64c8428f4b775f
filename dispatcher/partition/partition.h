/* An assigned partition of a job topic. It moves records from Kafka to Redis as their flows have room. */
#pragma once

#include "dispatcher/partition/state.h"

/* Call it before rd_kafka_assign(). The partition admits nothing until it has seen the group's commit. */
struct partition *partition_new(struct partition_context *context, enum topic topic, int32_t index);
void partition_destroy(struct partition *partition);

/* Admits what it can. */
void partition_pump(struct partition *partition);

/* Also asks Redis what has changed, if it has sent a wake-up or a job may have finished. */
void partition_refresh(struct partition *partition, bool was_woken);

/* Call it once a second. */
void partition_tick(struct partition *partition);

/* The partition's end less this is the number of its records that have yet to be admitted. */
int64_t partition_count_admitted(const struct partition *partition);

/* Call it for a record on the consumer's main queue, which shows that librdkafka re-created the partition. */
void partition_reopen_queue(struct partition *partition);

/* One partition's part in a commit round. */
struct commit_request {
    const char *topic;
    int32_t index;
    int64_t serial; /* of the partition that made the request */
    double made_at_ms;
    bool expects_commit; /* the group had one, so none now means that the topic was deleted */
    bool wants_commit;
    bool must_write; /* even an unchanged commit, to prove that the partition is still this dispatcher's */
    struct commit wanted;

    bool was_read, was_written;
    struct commit found; /* after the round */
};

/* Whether a commit round would change anything for the partition. */
bool partition_wants_round(const struct partition *partition);

enum round_kind {
    ROUND_AWAITED, /* admission waits for it, so it writes only what it must */
    ROUND_REGULAR,
    ROUND_LAST,
};

struct commit_request partition_request_commit(const struct partition *partition, enum round_kind kind);

/* Ignores the request of another partition. */
void partition_note_commit(struct partition *partition, const struct commit_request *request);
