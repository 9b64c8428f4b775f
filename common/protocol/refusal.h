/* The ways that a job ends without being run. The Redis scripts give these by name. */
#pragma once

#include "common/protocol/result.h"

enum refusal {
    REFUSAL_NONE,
    REFUSAL_CANCELLED,
    REFUSAL_PAST_DEADLINE,
    REFUSAL_NO_CAPACITY,
    REFUSAL_WORKER_LOST,
    REFUSAL_MAY_HAVE_RUN,
    REFUSAL_ALREADY_GONE, /* the job would have ended a session that is not there */
    REFUSAL_NOT_FOUND,
    REFUSAL_SCOPE_BOUND,
    REFUSAL_SESSION_QUOTA,
    REFUSAL_SUPERSEDED,

    /* How a session ended, which is also the answer to its later jobs. */
    REFUSAL_SESSION_EXPIRED,
    REFUSAL_SESSION_CLOSED,
    REFUSAL_SESSION_LOST,
    REFUSAL_SESSION_EVICTED, /* lost, because its worker ended it to free memory */

    REFUSAL_UNKNOWN, /* from a later release */
};

/* How long a session's end is remembered. */
#define SESSION_END_KEPT_MS (INT64_C(24) * 3600 * 1000)

const char *refusal_name(enum refusal refusal);
enum refusal refusal_from_name(const char *name);

void refusal_apply(enum refusal refusal, struct result *result);

/* Adds and looks for the detail which says that the worker's memory was full. */
void problem_blame_worker_memory(struct problem *problem);
bool problem_blames_worker_memory(const struct problem *problem);

/* Whether the job only waits for a process, possibly for long. Such jobs are kept out of the windows. */
bool job_is_poll(const struct job *job);

/*
 * Decides on a job whose session has no sandbox. `end` is how the session ended, if it did. Returns
 * REFUSAL_NONE if the job is to create the session.
 */
enum refusal refusal_without_session(const struct job *job, enum refusal end);
