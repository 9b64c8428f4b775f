#include "common/protocol/problem.h"

#include "common/json/text.h"

#include <stdarg.h>
#include <stdio.h>

static const struct {
    const char *name;
    bool retryable; /* sending the same job again may give another answer */
} codes[] = {
    [PROBLEM_INVALID_JSON] = {"invalid_json"},
    [PROBLEM_INVALID_JOB] = {"invalid_job"},
    [PROBLEM_UNSUPPORTED_VERSION] = {"unsupported_version"},
    [PROBLEM_UNKNOWN_LANGUAGE] = {"unknown_language"},
    [PROBLEM_LANGUAGE_UNAVAILABLE] = {"language_unavailable"},
    [PROBLEM_NOT_ALLOWED] = {"not_allowed"},
    [PROBLEM_LIMIT_EXCEEDED] = {"limit_exceeded"},
    [PROBLEM_TOO_LARGE] = {"too_large"},
    [PROBLEM_NOT_FOUND] = {"not_found"},
    [PROBLEM_ALREADY_EXISTS] = {"already_exists"},
    [PROBLEM_READ_ONLY] = {"read_only"},
    [PROBLEM_NO_SPACE] = {"no_space"},
    [PROBLEM_SCOPE_BOUND] = {"scope_bound"},
    [PROBLEM_SUPERSEDED] = {"superseded"},
    [PROBLEM_SESSION_NOT_FOUND] = {"session_not_found"},
    [PROBLEM_SESSION_CONFLICT] = {"session_conflict"},
    [PROBLEM_SESSION_EXPIRED] = {"session_expired"},
    [PROBLEM_SESSION_CLOSED] = {"session_closed"},
    [PROBLEM_SESSION_LOST] = {"session_lost"},
    [PROBLEM_WORKER_LOST] = {"worker_lost", .retryable = true},
    [PROBLEM_NO_CAPACITY] = {"no_capacity", .retryable = true},
    [PROBLEM_IMAGE_UNAVAILABLE] = {"image_unavailable", .retryable = true},
    [PROBLEM_RUNTIME_FAILURE] = {"runtime_failure", .retryable = true},
    [PROBLEM_FETCH_FAILED] = {"fetch_failed", .retryable = true},
    [PROBLEM_CHECKER_FAILED] = {"checker_failed"},
    [PROBLEM_RECORD_DELETED] = {"record_deleted", .retryable = true},
    [PROBLEM_INTERNAL] = {"internal"},
};

void problem_release(struct problem *problem)
{
    json_decref(problem->details);
    *problem = (struct problem){0};
}

bool problem_set(struct problem *problem, enum problem_code code, const char *field, const char *format, ...)
{
    problem->code = code;
    snprintf(problem->field, sizeof problem->field, "%s", field ? field : "");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem->message, sizeof problem->message, format, arguments);
    va_end(arguments);
    return false;
}

void problem_add_detail(struct problem *problem, const char *name, json_t *value)
{
    if (!problem->details)
        problem->details = json_object();
    json_object_set_new(problem->details, name, value);
}

bool problem_is_rejection(const struct problem *problem)
{
    return problem->code != PROBLEM_NONE && problem->code < PROBLEM_SESSION_LOST;
}

const char *problem_code_name(const struct problem *problem)
{
    return codes[problem->code].name;
}

json_t *problem_to_json(const struct problem *problem)
{
    /* Both texts quote the job, and may have been cut inside a character. */
    return json_pack("{ss so sb so* sO*}", "code", codes[problem->code].name, "message",
                     json_from_bytes(slice_of(problem->message)), "retryable", codes[problem->code].retryable,
                     "field", problem->field[0] ? json_from_bytes(slice_of(problem->field)) : NULL, "details",
                     problem->details);
}
