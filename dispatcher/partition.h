/* One assigned partition of a job topic: it moves records from Kafka to Redis while the window has room. */
#pragma once

#include "common/member/member.h"
#include "dispatcher/batch_probe.h"
#include "dispatcher/ends.h"
#include "dispatcher/offsets.h"
#include "dispatcher/vouching.h"

struct partition;

/* What all partitions share. It outlives them. */
struct partition_context {
    const struct settings *settings;
    struct member *member;
    rd_kafka_t *consumer;
    struct ends *ends;
    struct batch_probe *batch_probe;
    struct topic_names topics;
    struct pace paces[TOPIC_COUNT];
    uint64_t last_serial;
    uint64_t deleted_records;      /* by retention, before they were read */
    int wake_fd;                   /* librdkafka adds to it when a partition has records */
    struct trigger *commit_wanted; /* run when a partition waits for a commit */
    struct trigger *look_again;    /* pumps every partition */
};

/* Before the partition is assigned. It admits nothing until it has seen the group's commit. */
struct partition *partition_new(struct partition_context *context, enum topic topic, int32_t index);
void partition_destroy(struct partition *partition);

/* As Redis knows it. */
const char *partition_name(const struct partition *partition);
bool partition_is(const struct partition *partition, const char *topic, int32_t index);

/* Adds it to the list with the offset of its first record that has not reached Redis, once that is known. */
void partition_list_position(const struct partition *partition, rd_kafka_topic_partition_list_t *list);

/* Admits what it can. */
void partition_pump(struct partition *partition);

/* Also asks Redis what has changed: if it has said so, or a job may have finished. */
void partition_refresh(struct partition *partition, bool was_woken);

/* Whether it has taken over the group's commit, and Redis has told it the window. */
bool partition_is_in_use(const struct partition *partition);

/* Whether the consumer has given it nothing, not even the end, since it was assigned or last moved. */
bool partition_is_unfetched(const struct partition *partition);

bool partition_is_waiting_for_redis(const struct partition *partition);

/* A record came by the consumer's own queue, which happens when librdkafka has made the partition anew. */
void partition_reclaim_queue(struct partition *partition, int64_t offset);

/* One partition's part in a round of commits. */
struct commit_slip {
    const char *topic;
    int32_t index;
    uint64_t serial; /* of the partition that wrote the slip */
    double written_at_ms;
    bool expects_commit; /* the group had one, so none now means that the topic was deleted */
    bool wants_commit;
    struct commit wanted;

    bool was_read;
    struct commit found; /* after the round */
};

/* Whether a round of commits would do anything for it. */
bool partition_has_news(const struct partition *partition);

enum round_kind {
    ROUND_AWAITED, /* by admission, so it does no more than it must */
    ROUND_REGULAR,
    ROUND_LAST,
};

struct commit_slip partition_write_slip(const struct partition *partition, enum round_kind kind);

/* Passes over a slip that is not its own. */
void partition_read_slip(struct partition *partition, const struct commit_slip *slip);
