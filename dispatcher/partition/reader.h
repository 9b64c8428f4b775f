/* A partition's state, and the functions with which partition.c fills a batch from librdkafka's queue. */
#pragma once

#include "common/member/member.h"
#include "dispatcher/partition/batch_probe.h"
#include "dispatcher/partition/end_finder.h"
#include "dispatcher/partition/fetch_validation.h"
#include "dispatcher/partition/offsets.h"
#include "dispatcher/partition/read_ahead.h"

/* What all partitions share. It outlives them. */
struct partition_context {
    const struct settings *settings;
    struct cluster_member *member;
    rd_kafka_t *kafka; /* the consumer */
    struct end_finder *end_finder;
    struct batch_probe *batch_probe;
    struct topic_validation validations[TOPIC_COUNT];
    uint64_t last_serial;
    uint64_t deleted_records;      /* by retention, before they were read */
    int wake_fd;                   /* an eventfd that says when a partition has records */
    struct trigger *commit_wanted; /* run when a partition waits for a commit */
    struct trigger *pump_all;
};

struct partition {
    struct partition_context *context;
    enum topic topic;
    const char *topic_name;
    int32_t index;
    uint64_t serial;
    char name[PARTITION_NAME_SIZE];
    rd_kafka_queue_t *queue;

    bool adopted; /* it has taken over the group's commit */
    struct offsets offsets;
    struct partition_window window;
    struct read_ahead ahead;
    bool window_is_stale;
    bool has_read, needs_ceiling, redis_has_answered;

    struct fetch_times fetch_times;
    bool has_sought;       /* so the consumer's offset is not librdkafka's own choice */
    bool has_fetched;      /* anything, if only the end, since it was assigned or last sought */
    int64_t deleted_below; /* deleted records below this offset have been counted */

    struct unreadable {
        int failures; /* in a row, to decompress the batch at `first_offset` */
        int64_t first_offset;
        int64_t next, end; /* the batch's records that have yet to be rejected */
    } unreadable;

    rd_kafka_message_t *held_back; /* a record that waits for a commit round */
    bool is_at_ceiling;            /* that round must also raise the ceiling */
    double wants_round_after_ms;
    double validated_at_ms;
    struct admission_batch batch;
    bool has_batch;
    int64_t batch_end; /* the position once it is admitted */
    int64_t cancels_as_of_ms;
    bool admitting;
    bool topic_was_deleted;
    bool destroyed; /* it is freed when its call returns */
};

/* Does not block. Whatever was fetched before the seek is never delivered. */
void reader_seek(struct partition *partition, int64_t offset);

/* Whether the consumer gets no further than a batch that it does not decompress. */
bool reader_is_blocked(const struct partition *partition);

/* Rejects the records of that batch, up to `end`, since it can never be read. */
void reader_skip_batch(struct partition *partition, int64_t end);

/*
 * These two return whether there is something to send. The first reads on while the window has room. The
 * second reads ahead, and keeps only the jobs that a cancel filter matches.
 */
bool reader_fill_batch(struct partition *partition);
bool reader_scan_ahead(struct partition *partition);
