/* What a dispatcher knows of one assigned partition. Only this folder's modules change it. */
#pragma once

#include "common/member/member.h"
#include "dispatcher/fetch/backlog_consumer.h"
#include "dispatcher/fetch/batch_probe.h"
#include "dispatcher/fetch/record_stream.h"
#include "dispatcher/flows/flow_table.h"
#include "dispatcher/partition/end_finder.h"
#include "dispatcher/partition/offsets.h"
#include "dispatcher/partition/read_ahead.h"

/* What all partitions share. It outlives them. */
struct partition_context {
    const struct settings *settings;
    struct cluster_member *member;
    rd_kafka_t *kafka; /* the group's consumer */
    struct backlog_consumer *backlog_consumer;
    struct end_finder *end_finder;
    struct batch_probe *batch_probe;
    struct topic_validation validations[TOPIC_COUNT];
    int64_t last_serial;
    uint64_t deleted_records;      /* by retention, before they were read */
    int wake_fd;                   /* an eventfd that says when a partition has records */
    struct trigger *commit_wanted; /* run when a partition waits for a commit */
    struct trigger *pump_all;
};

/* The stream that reads at any offset, and what it is reading for. */
struct backlog_reading {
    struct backlog_consumer *consumer; /* NULL while the stream is closed */
    struct record_stream stream;
    enum backlog_goal {
        GOAL_CATCH_UP,   /* the scan is far behind the partition's end */
        GOAL_REFILL,     /* a flow with deferred records runs low */
        GOAL_READ_AHEAD, /* a cancel may match deferred records */
        GOAL_COUNT,
    } goal;
    bool has_goal;
    struct flow_key refilled;
    bool is_catching_up;
    bool goes_first; /* the two streams take turns to be the first to fill a batch */
    bool cannot_open;
    uint64_t entries_at_tick;
    unsigned ticks_unfetched, futile_replacements;
};

struct partition {
    struct partition_context *context;
    enum topic topic;
    const char *topic_name;
    int32_t index;
    int64_t serial;
    char name[PARTITION_NAME_SIZE];

    /* The group's commit. */
    bool adopted; /* it has taken over the commit */
    struct offsets offsets;
    bool needs_ceiling;
    double validated_at_ms; /* the start of the latest commit round that went through */
    double written_at_ms;   /* of the latest one that wrote, which only the partition's owner can */
    bool topic_was_deleted;

    /* The partition's state in Redis. */
    enum load_phase {
        PHASE_UNKNOWN,
        PHASE_DOUBTED, /* a call has failed, so `flows` may be ahead of Redis */
        PHASE_REWOUND, /* Redis has lost its data, and `flows` says what to put back */
        PHASE_LOADED,
    } phase;
    int64_t ownership;
    double load_after_ms;
    bool is_verified; /* the state belongs to this topic, and not to a deleted one of its name */
    struct flow_table flows;
    struct partition_state state, saved_state;
    struct filter_state filters;
    struct read_ahead ahead;
    bool wants_report, wants_jobs, has_refilled, redis_has_answered;

    /* Reading. */
    struct record_stream tail; /* of the group's consumer; it follows the partition's end */
    struct backlog_reading backlog;
    struct unreadable_batches unreadable;
    struct record_stream *probed;
    bool is_at_end;
    int64_t last_record_size;
    struct offset_range deleted; /* where retention took deferred records that are not all counted yet */

    struct admission_batch batch;
    int64_t cancels_as_of_ms;
    bool admitting;
    bool destroyed; /* it is freed when its call returns */
};
