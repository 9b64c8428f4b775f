/* Why a job was `rejected`, or ended in `error`: the result's `error` object. */
#pragma once

#include "common/base/cleanup.h"
#include "common/base/error.h"

#include <jansson.h>
#include <stdbool.h>

enum problem_code {
    PROBLEM_NONE,

    /* These give the status `rejected`. */
    PROBLEM_INVALID_JSON,
    PROBLEM_INVALID_JOB,
    PROBLEM_UNSUPPORTED_VERSION,
    PROBLEM_UNKNOWN_LANGUAGE,
    PROBLEM_LANGUAGE_UNAVAILABLE,
    PROBLEM_NOT_ALLOWED,
    PROBLEM_LIMIT_EXCEEDED,
    PROBLEM_TOO_LARGE,
    PROBLEM_NOT_FOUND,
    PROBLEM_ALREADY_EXISTS,
    PROBLEM_READ_ONLY,
    PROBLEM_NO_SPACE,
    PROBLEM_SCOPE_BOUND,
    PROBLEM_SUPERSEDED,
    PROBLEM_SESSION_NOT_FOUND,
    PROBLEM_SESSION_CONFLICT,
    PROBLEM_SESSION_EXPIRED,
    PROBLEM_SESSION_CLOSED,

    /* These give the status `error`. */
    PROBLEM_SESSION_LOST,
    PROBLEM_WORKER_LOST,
    PROBLEM_NO_CAPACITY,
    PROBLEM_IMAGE_UNAVAILABLE,
    PROBLEM_RUNTIME_FAILURE,
    PROBLEM_FETCH_FAILED,
    PROBLEM_CHECKER_FAILED,
    PROBLEM_RECORD_DELETED,
    PROBLEM_INTERNAL,
};

/* Zeroed is no problem. */
struct problem {
    enum problem_code code;
    char field[160]; /* a dotted path, or empty */
    char message[480];
    json_t *details; /* owned, or NULL */
};

#define AUTO_PROBLEM CLEANUP(problem_release)

void problem_release(struct problem *problem);

/* `field` may be NULL. Returns false, so that a check can end with `return problem_set(...)`. */
bool problem_set(struct problem *problem, enum problem_code code, const char *field, const char *format, ...)
    PRINTF_LIKE(4, 5);

/* Takes `value`. */
void problem_add_detail(struct problem *problem, const char *name, json_t *value);

/* True where the job is at fault, false where sandq or its surroundings are. */
bool problem_is_rejection(const struct problem *problem);

const char *problem_code_name(const struct problem *problem);
json_t *problem_to_json(const struct problem *problem);
