/*
 * The scripts, as typed calls. Each is made while the store is joined, and its callback runs once. A call
 * that failed may have taken effect or not: each is safe to repeat, or is undone when the member joins again.
 * Whatever a callback is given is borrowed.
 */
#pragma once

#include "common/protocol/refusal.h"
#include "common/redis/store.h"
#include "common/redis/stored.h"

enum store_answer {
    STORE_FAILED,
    STORE_NO,
    STORE_YES,
};

typedef void store_answer_fn(void *context, enum store_answer answer);

/* Taking jobs. */

struct taken_job {
    int64_t number;
    struct slice record; /* encoded; absent once there is an outcome */
    int attempt;

    int64_t epoch; /* for a worker */
    bool opens_session;
    bool is_concurrent;
    bool is_bulk;
    int64_t memory_mib; /* what it counts for */

    enum refusal refusal; /* for a dispatcher */
    struct slice outcome;
    const char *note; /* what a cancel found; with no record, the description of a session that has ended */
};

struct taken {
    int64_t now_ms; /* by Redis's clock */
    const struct taken_job *jobs;
    size_t job_count;
    const int64_t *cancels; /* jobs that were taken earlier */
    size_t cancel_count;
    bool lacks_memory; /* a job was left for that. The worker is not woken, and has to ask again */
    bool has_backlog;  /* of bulk jobs, enough to keep every worker busy for a while */
};

/* `taken` is NULL on failure. */
typedef void store_taken_fn(void *context, const struct taken *taken);

/* What a worker can take. */
struct room {
    int64_t free_slots;
    bool takes_shared; /* else only the jobs of its own sessions */
    bool is_empty;     /* so any one job fits */
    int64_t free_mib;
    int64_t usual_mib, ceiling_mib; /* of one job */
    const char *busy;               /* its leased GPUs; NULL if it has none */
};

void store_claim(struct store *store, const struct room *room, store_taken_fn *taken, void *context);

void store_take_answers(struct store *store, int64_t most, store_taken_fn *taken, void *context);

/* Returns a stateless job for another worker to run. */
void store_give_back(struct store *store, int64_t number, bool counts_as_attempt);

/* Publishing. */

struct recording {
    int64_t number;
    struct slice outcome;
    bool amends;
    const json_t *description; /* of the job's session; NULL if that is not there */
    enum refusal session_end;
};

/* STORE_NO: the job is no longer this member's. */
void store_record(struct store *store, const struct recording *recording, store_answer_fn *recorded,
                  void *context);

void store_finish(struct store *store, const int64_t *numbers, size_t count, store_answer_fn *finished,
                  void *context);

/* Sessions, by their worker. */

void store_describe_session(struct store *store, const char *key, int64_t epoch, const json_t *description);

/* STORE_NO: the session has a job, and lives on. `ended` may be NULL. */
void store_end_session(struct store *store, const char *key, int64_t epoch, enum refusal end,
                       store_answer_fn *ended, void *context);

/* The cluster, by a dispatcher. */

typedef void store_swept_fn(void *context, size_t reclaimed, bool any_was_dispatcher);

/* Logs each member that it reclaims. */
void store_sweep(struct store *store, int64_t placement_wait_ms, store_swept_fn *swept, void *context);

/* `list` is NULL on failure. */
typedef void store_list_fn(void *context, const json_t *list);

/* Gives [[key, description], ...] past the cursor: `count` of them, or just more than `room` bytes. */
void store_list_sessions(struct store *store, const char *tenant_prefix, const char *cursor, size_t count,
                         size_t room, store_list_fn *listed, void *context);

/* Gives their descriptions. */
void store_list_workers(struct store *store, store_list_fn *listed, void *context);
