/* Fills a partition's batch from its queue in librdkafka. For partition.c alone, whose state this has. */
#pragma once

#include "dispatcher/partition.h"
#include "dispatcher/scout.h"

struct partition {
    struct partition_context *context;
    enum topic topic;
    int32_t index;
    uint64_t serial;
    char name[PARTITION_NAME_SIZE];
    rd_kafka_queue_t *queue;

    bool adopted;
    struct offsets offsets;
    struct window window;
    struct scout scout;
    bool window_is_stale;
    bool has_read;
    bool needs_ceiling;

    rd_kafka_message_t *held_back; /* a record that waits for a round of commits */
    bool is_at_ceiling;            /* and for that round to raise the ceiling */
    double wants_round_after_ms;
    double vouched_at_ms;
    struct batch batch;
    bool has_batch;
    int64_t batch_end; /* the position once it is admitted */
    int64_t cancels_as_of_ms;
    bool admitting;
    bool topic_was_deleted;
    bool destroyed; /* it waits for the answer to its batch */
};

/* Each returns whether there is something to send. */

/* The next records, as far as the window has room. */
bool read_batch(struct partition *partition);

/* The vetoed jobs of the scout's next stretch. */
bool read_ahead(struct partition *partition);
