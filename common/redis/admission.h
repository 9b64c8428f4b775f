/* The calls by which a dispatcher admits one partition's records to Redis. The rules of calls.h apply. */
#pragma once

#include "common/redis/calls.h"

enum {
    PARTITION_NAME_SIZE = TOPIC_NAME_SIZE + 16,
    MAX_READ_AHEAD_JOBS = 512, /* reading ahead waits while the side window has this many */
};

/* Writes the name by which Redis knows the partition, such as "jobs.bulk:3". */
void partition_name_of(const struct settings *settings, const char *topic, int32_t index,
                       char name[PARTITION_NAME_SIZE]);

struct admission {
    const struct stored_record *record;
    const struct job *job; /* NULL if the record is rejected */
    struct slice outcome;  /* the encoded result of a rejected record */
    enum topic topic;
    const char *needs; /* words that a worker must offer */
    const char *tag;   /* what cancels match, or NULL */
    bool may_have_run;
};

/* The records of one call. Zeroed is empty. */
struct admission_batch {
    struct resp_array records, cancels;
    struct resp_array end_offsets; /* each job partition's name and end, which cancels need */
    int64_t jobs, bytes;
};

/* Records are added in the order of their offsets. */
void admission_batch_add(struct admission_batch *batch, const struct settings *settings,
                         const struct admission *admission);
void admission_batch_release(struct admission_batch *batch);

/* Cancels a partition's unread jobs that match `pattern` below `limit`. See lua/lib/cancel_filters.lua. */
struct cancel_filter {
    const char *pattern;
    int64_t limit, number;
};

/* Zeroed if the partition has no cancel filter. */
struct filter_state {
    int64_t latest, wanted, done, pass; /* numbers of filters */
    int64_t scanned_to;
};

/* A partition's unfinished jobs in Redis. See lua/lib/window.lua. */
struct partition_window {
    int64_t jobs, bytes;
    int64_t lowest_unfinished; /* -1 if there is none */
    int64_t side_jobs, side_bytes;
    struct filter_state filters;
    int64_t admitted_below; /* by any dispatcher */
};

/* `filters` are the next ones after the cursor's `known_filter`. */
typedef void redis_window_fn(void *context, const struct partition_window *window,
                             const struct cancel_filter *filters, size_t count);

/* How far the caller has got in a partition. */
struct admission_cursor {
    const struct settings *settings;
    const char *partition;
    int64_t position, known_filter;
    bool after_loss; /* Redis has had an earlier generation */
};

/* `restored` has the pattern and limit of each lost filter. An empty batch only reads the window. */
void redis_admit(struct redis_client *redis, const struct admission_cursor *cursor,
                 const struct resp_array *restored, const struct admission_batch *batch,
                 redis_window_fn *admitted, void *context);

/* Offsets that were read ahead, and searched for the jobs of the filters up to number `pass`. */
struct scanned_range {
    int64_t pass, from, to;
    bool is_last;
};

void redis_admit_read_ahead(struct redis_client *redis, const struct admission_cursor *cursor,
                            const struct scanned_range *range, const struct admission_batch *batch,
                            redis_window_fn *admitted, void *context);
