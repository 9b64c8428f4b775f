/* An assigned partition of a job topic. It moves records from Kafka to Redis while its window has room. */
#pragma once

#include "dispatcher/partition/reader.h"

/* Call it before rd_kafka_assign(). The partition admits nothing until it has seen the group's commit. */
struct partition *partition_new(struct partition_context *context, enum topic topic, int32_t index);
void partition_destroy(struct partition *partition);

/* Admits what it can. */
void partition_pump(struct partition *partition);

/* Also reads the window again, if Redis has sent a wake-up or a job may have finished. */
void partition_refresh(struct partition *partition, bool was_woken);

/* Call it for a record on the consumer's main queue, which shows that librdkafka re-created the partition. */
void partition_reopen_queue(struct partition *partition, int64_t offset);

/* One partition's part in a commit round. */
struct commit_request {
    const char *topic;
    int32_t index;
    uint64_t serial; /* of the partition that made the request */
    double made_at_ms;
    bool expects_commit; /* the group had one, so none now means that the topic was deleted */
    bool wants_commit;
    struct commit wanted;

    bool was_read;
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
