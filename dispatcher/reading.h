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
    bool redis_has_answered;

    struct fetch_times fetch_times;
    bool has_sought;       /* so the consumer is where this partition has put it */
    bool has_fetched;      /* anything, if only the end, since it was assigned or last sought */
    int64_t deleted_below; /* what retention has taken below this is counted */

    struct unreadable {
        int failures; /* to decompress the batch at `first_offset`, with nothing between them */
        int64_t first_offset;
        int64_t next, end; /* its records that have yet to be refused */
    } unreadable;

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

/* With no timeout it does not wait, and what was fetched before it is never delivered. */
void reading_seek(struct partition *partition, int64_t offset);

/* Whether the consumer gets no further than a batch that it does not decompress. */
bool reading_is_blocked(const struct partition *partition);

/* That batch can never be read, so its records, up to `end`, are refused. */
void reading_skip_batch(struct partition *partition, int64_t end);

/* Each returns whether there is something to send. */

/* The next records, as far as the window has room. */
bool read_batch(struct partition *partition);

/* The vetoed jobs of the scout's next stretch. */
bool read_ahead(struct partition *partition);
