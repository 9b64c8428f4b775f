/*
 * The Lua scripts as typed calls. Each is made while the member is joined. Its callback runs once, with
 * borrowed arguments, which are NULL if the call failed. A failed call may have taken effect or not: each is
 * safe to repeat, or is undone when the member joins again.
 */
#pragma once

#include "common/protocol/refusal.h"
#include "common/redis/client.h"
#include "common/redis/stored.h"

enum redis_answer {
    REDIS_FAILED,
    REDIS_NO,
    REDIS_YES,
};

typedef void redis_answer_fn(void *context, enum redis_answer answer);
typedef void redis_json_fn(void *context, const json_t *json);

/* Taking jobs. */

struct taken_job {
    int64_t number;
    struct slice record; /* encoded; absent once the job has an outcome */
    int attempt;

    /* For a worker. */
    int64_t epoch;
    bool opens_session, is_concurrent, is_bulk;
    int64_t memory_mib; /* its share of the worker's memory budget */

    /* For a dispatcher. */
    enum refusal refusal;
    struct slice outcome;
    const char *note; /* what a cancel found; or, with no record, the description of a lost session */
};

struct taken_jobs {
    int64_t now_ms; /* by Redis's clock */
    const struct taken_job *jobs;
    size_t job_count;
    const int64_t *cancels; /* the numbers of running jobs to cancel */
    size_t cancel_count;
    bool lacks_memory; /* a job did not fit. The worker will not be woken for it, and has to poll */
    bool has_backlog;  /* enough stateless jobs wait to keep every worker busy for a while */
};

typedef void redis_taken_fn(void *context, const struct taken_jobs *taken);

/* Which stateless jobs a worker takes, besides the jobs of its own sessions. claim.lua has the same numbers.
 */
enum shared_jobs {
    SHARED_NONE,
    SHARED_ALL,
    SHARED_WITHOUT_SANDBOX,
};

struct worker_capacity {
    int64_t free_slots, free_mib;
    enum shared_jobs takes_shared;
    bool is_empty;                  /* so any one job fits */
    int64_t usual_mib, ceiling_mib; /* of one job */
    const char *busy;               /* its leased GPUs; NULL for a worker without GPUs */
};

void redis_claim(struct redis_client *redis, const struct worker_capacity *capacity, redis_taken_fn *taken,
                 void *context);
void redis_take_dispatcher_jobs(struct redis_client *redis, int64_t most, redis_taken_fn *taken,
                                void *context);

/* Returns a stateless job for another worker to run, or a recorded one for a dispatcher to publish. */
void redis_give_back(struct redis_client *redis, int64_t number, bool counts_as_attempt);

/* Publishing. */

struct outcome_record {
    int64_t number;
    struct slice outcome;
    bool replaces;             /* an earlier outcome, which Kafka refused */
    const json_t *description; /* of the job's session; NULL if there is none */
    enum refusal session_end;
};

/* REDIS_NO means that the job is no longer this member's. */
void redis_record(struct redis_client *redis, const struct outcome_record *record, redis_answer_fn *recorded,
                  void *context);

void redis_finish(struct redis_client *redis, const struct resp_array *numbers, redis_answer_fn *finished,
                  void *context);

/* A worker's sessions. */

void redis_describe_session(struct redis_client *redis, const char *key, int64_t epoch,
                            const json_t *description);

/* REDIS_NO means that the session may have a job, and lives on. `ended` may be NULL. */
void redis_end_session(struct redis_client *redis, const char *key, int64_t epoch, enum refusal end,
                       redis_answer_fn *ended, void *context);

/* The cluster. */

typedef void redis_swept_fn(void *context, size_t reclaimed, bool any_was_dispatcher);

/* Logs each member that it reclaims. */
void redis_sweep(struct redis_client *redis, int64_t placement_wait_ms, redis_swept_fn *swept, void *context);

/* Gives [[key, description], ...] past the cursor: `count` of them, or just more than `room` bytes. */
void redis_list_sessions(struct redis_client *redis, const char *tenant_prefix, const char *cursor,
                         size_t count, size_t room, redis_json_fn *listed, void *context);

/* Gives an array of the workers' descriptions. */
void redis_list_workers(struct redis_client *redis, redis_json_fn *listed, void *context);

/* Monitoring. No job waits for these. */

enum {
    HISTORY_STEP_MS = 5000, /* as in lua/lib/history.lua */
    HISTORY_STEPS = 180,
};

/* Adds to the cluster's history. common/metrics/activity.h describes both arguments. */
void redis_report_activity(struct redis_client *redis, const json_t *counts, const json_t *failures);

/* `unread` maps the names of this dispatcher's partitions to their numbers of unread records. */
void redis_report_backlog(struct redis_client *redis, const json_t *unread);

/*
 * Gives {now_ms, dispatchers, topics: {TOPIC: {kafka, redis, age_ms}}, history: [{step, backlog?, COUNT...}],
 * failures: [{at_ms, ...}]}. The history has the current step and `steps` before it. Both lists end with the
 * latest item, and are empty if `steps` is 0.
 */
void redis_observe(struct redis_client *redis, int steps, redis_json_fn *observed, void *context);
