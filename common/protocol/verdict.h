/* The ways that a job ends without being run. The Redis scripts give these by name. */
#pragma once

#include "common/protocol/result.h"

enum verdict {
    VERDICT_NONE,
    VERDICT_CANCELLED,
    VERDICT_PAST_DEADLINE,
    VERDICT_NO_CAPACITY,
    VERDICT_WORKER_LOST,
    VERDICT_MAY_HAVE_RUN,
    VERDICT_ALREADY_GONE, /* the job would have ended a session that is not there */
    VERDICT_NOT_FOUND,
    VERDICT_SCOPE_BOUND,
    VERDICT_SESSION_QUOTA,
    VERDICT_SUPERSEDED,

    /* How a session ended, which is also the answer to its later jobs. */
    VERDICT_SESSION_EXPIRED,
    VERDICT_SESSION_CLOSED,
    VERDICT_SESSION_LOST,

    VERDICT_UNKNOWN, /* from a later release */
};

/* How long a session's end is remembered. */
#define SESSION_END_KEPT_MS (INT64_C(24) * 3600 * 1000)

const char *verdict_name(enum verdict verdict);
enum verdict verdict_from_name(const char *name);

void verdict_apply(enum verdict verdict, struct result *result);

/* Whether it only waits for a process, possibly for long. Such jobs are kept out of the windows. */
bool job_is_poll(const struct job *job);

/* For a job whose session has no sandbox. `end` is how that ended, if it did. VERDICT_NONE: create it. */
enum verdict verdict_without_session(const struct job *job, enum verdict end);
