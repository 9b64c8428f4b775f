/* The call by which a dispatcher admits one partition's records to Redis. The rules of calls.h apply. */
#pragma once

#include "common/protocol/sender.h"
#include "common/redis/calls.h"

enum {
    PARTITION_NAME_SIZE = TOPIC_NAME_SIZE + 16,
    MAX_BATCH_SENDERS = 64,
};

/* Writes the name by which Redis knows the partition, such as "jobs.bulk:3". */
void partition_name_of(const struct settings *settings, const char *topic, int32_t index,
                       char name[PARTITION_NAME_SIZE]);

/* How far a partition has been read. The partition's dispatcher decides all of it, and Redis keeps it. */
struct partition_state {
    int64_t scanned, admitted_below, deferred_count, unsure_below; /* see dispatcher/flows/flow.h */

    /* These tell a re-created topic's records from the scanned ones. Zero until a record has been scanned. */
    int64_t newest_timestamp, first_offset, first_fingerprint;
};

int64_t record_fingerprint(const struct stored_record *record);

/* Where a flow's deferred records lie. */
struct saved_range {
    const char *flow;
    int64_t resume, last, unsure_below;
};

struct admission {
    const struct stored_record *record;
    const struct job *job; /* NULL if the record is rejected */
    struct slice outcome;  /* the encoded result of a rejected record */
    enum topic topic;
    const char *flow;
    const char *needs; /* words that a worker must offer */
    const char *tag;   /* what cancels match, or NULL */
    bool may_have_run;
};

/* Offsets that were read ahead, and searched for the jobs of the cancel filters up to number `pass`. */
struct scanned_range {
    int64_t pass, from, to;
    bool is_last;
};

/* All that one call changes. Zeroed is empty. */
struct admission_batch {
    struct resp_array records, last_routing, cancels, ranges, awaited;
    struct resp_array end_offsets; /* each job partition's name and end, which cancels need */
    int64_t jobs, bytes;
    struct batch_sender {
        char text[SENDER_TEXT_SIZE];
        int64_t offset;
    } senders[MAX_BATCH_SENDERS];
    size_t sender_count;
    bool starts_new_topic;           /* so Redis first forgets the old topic's window, ranges and filters */
    struct scanned_range read_ahead; /* if it has a pass, the jobs are those that it has found */
};

/* Returns the job's size in Redis. A flow's records are added in the order of their offsets. */
int64_t admission_batch_add(struct admission_batch *batch, const struct settings *settings,
                            const struct admission *admission);

/* Call it for every record that is read, deferred or not, while there are under MAX_BATCH_SENDERS. */
void admission_batch_note_sender(struct admission_batch *batch, struct slice correlation, int64_t offset);

void admission_batch_save_range(struct admission_batch *batch, const struct saved_range *range);
void admission_batch_delete_range(struct admission_batch *batch, const char *flow);

/* Asks for a wake-up when the admitted job at that offset stops waiting. */
void admission_batch_await(struct admission_batch *batch, int64_t offset);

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

struct job_change {
    int64_t number;
    enum job_change_kind {
        CHANGE_STARTED = 's',
        CHANGE_FINISHED = 'f',
        CHANGE_DROPPED = 'd', /* it was in the batch, but a read-ahead answers it */
    } kind;
};

struct listed_job {
    const char *flow;
    int64_t number, offset, size;
    bool has_started;
};

/* What Redis has of a partition after the call. See lua/lib/window.lua. */
struct partition_report {
    bool is_taken_over;   /* by another dispatcher, so the call did nothing and the rest is zeroed */
    int64_t first_number; /* of the batch's jobs */
    int64_t job_count;
    int64_t lowest_unfinished;        /* -1 if there is none */
    const struct job_change *changes; /* since the last call */
    size_t change_count;
    struct filter_state filters;
    const struct cancel_filter *new_filters; /* the next ones after the request's `known_filter` */
    size_t new_filter_count;

    const struct listed_job *jobs; /* `job_count` of them, if the request wanted them */

    /* For a request that takes over. `unsure_below` is -1 if Redis has none. */
    struct partition_state state;
    const struct saved_range *ranges;
    size_t range_count;
};

typedef void redis_partition_fn(void *context, const struct partition_report *report);

struct admission_request {
    const struct settings *settings;
    const char *partition;
    int64_t ownership; /* a number that this process uses for one takeover alone */
    bool takes_over, wants_jobs;
    bool after_loss; /* Redis has had an earlier generation */
    int64_t known_filter;
    const struct resp_array *restored_filters; /* the pattern and limit of each lost one */
    const struct partition_state *state;       /* NULL if it has not changed */
};

/* The call is not safe to repeat. After a failure, the caller takes the partition over again. */
void redis_admit(struct redis_client *redis, const struct admission_request *request,
                 const struct admission_batch *batch, redis_partition_fn *admitted, void *context);
