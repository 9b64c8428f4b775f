/*
 * A job is pending from its submission until the caller receives its result. It waits in the client's `sent`
 * under its number. The first result with that number moves it to `answered`, so a duplicate is dropped.
 */
#pragma once

#include "client/lib/jobs/client.h"

enum {
    NUMBER_TEXT_SIZE = 21,
};

struct pending_job {
    char number[NUMBER_TEXT_SIZE];
    bool cancel_is_due;
    bool is_detached;                   /* from sandq_send(): it ends once Kafka has taken it */
    struct recorded_batch *batch;       /* while the job of a recorded batch is in flight */
    bool was_seen_waiting, is_selected; /* by the loss check */
    double lost_at_ms;                  /* 0 unless the job's topic was re-created */
    int64_t sent_wall_ms;
    char *echoed; /* the job's fields that a result repeats, as JSON */
    SLIST_ENTRY(pending_job) in_lost;
    struct map_entry in_sent;
    TAILQ_ENTRY(pending_job) in_answered, in_cancels;
    void *user_data;
    json_t *tenant;               /* or NULL */
    struct job_position position; /* without a topic until the job is taken */
    sandq_result *result;         /* set exactly while it is in `answered` */
};

/* Call it once Kafka has taken the job, or never will. Only the first call counts. */
void pending_job_leave_batch(sandq_client *client, struct pending_job *pending, bool taken);

void pending_job_drop_cancel(sandq_client *client, struct pending_job *pending);

/* Takes the contents of `text` as the job's result. */
int pending_job_answer(sandq_client *client, struct pending_job *pending, struct buffer *text);

/* Notes that Kafka has the job. A detached job is freed. */
void pending_job_note_taken(sandq_client *client, struct pending_job *pending, struct job_position position);

/* Gives the job a result that the library makes itself, with the topic "client" in its `source`. */
int pending_job_reject(sandq_client *client, struct pending_job *pending, struct slice job,
                       const struct problem *problem);

/* Returns NULL unless the job still waits for its result. */
struct pending_job *pending_job_find(const sandq_client *client, uint64_t number);

/* Frees the job, and returns its result if it has one. */
sandq_result *pending_job_finish(sandq_client *client, struct pending_job *pending);

void pending_jobs_destroy(sandq_client *client);
