/* A job's result, and its rendering as JSON that fits a record. */
#pragma once

#include "common/protocol/job.h"
#include "common/protocol/output.h"
#include "common/protocol/usage.h"

enum status {
    STATUS_OK,
    STATUS_FAILED,
    STATUS_COMPILE_ERROR,
    STATUS_TIMEOUT,
    STATUS_OUT_OF_MEMORY,
    STATUS_CANCELLED,
    STATUS_EXPIRED,
    STATUS_REJECTED,
    STATUS_ERROR,
    STATUS_WRONG_ANSWER,
    STATUS_SKIPPED, /* only of a case */
};

/* Zeroed is a plain `ok`. */
struct result {
    enum status status;
    struct problem problem; /* where there is one, it decides the status */

    bool ran;      /* a program ran, so this group of members is set */
    int exit_code; /* -1 if a signal ended it */
    int signal;
    enum limit limit_hit;
    unsigned limits_reached; /* LIMIT_BIT of each */
    struct output out, err;
    struct usage usage;

    struct result *compile; /* owned, or NULL; only its status and the group above count */
    bool is_cached;         /* of a compile */
    struct result *cases;   /* owned, or NULL; as for `compile`, but their `extras` count too */
    size_t case_count;

    json_t *files; /* collected: [{path, size, sha256, content_base64? | blob?}] */
    bool files_truncated;
    json_t *data;
    json_t *extras; /* more members of the result, such as `value`. Like `data`, they are never cut */
    bool session_created;

    double queue_ms;
    double setup_ms;
    const char *worker;   /* borrowed; NULL where no worker had the job */
    const char *language; /* borrowed, or NULL; only for the metrics */
    int attempt;
    unsigned unenforced; /* LIMIT_BIT of each */
};

#define AUTO_RESULT CLEANUP(result_release)

void result_release(struct result *result);

/* Takes `value`. */
void result_add_extra(struct result *result, const char *name, json_t *value);

const char *result_status_name(const struct result *result);

/* Frees the part of the cases' output that no record of that size could show. */
void result_shed_cases(struct result *result, size_t record_bytes);

/* The most that a result's text may take, so that its key, headers and a `reply_error` fit the record too. */
size_t result_room(size_t max_record_bytes);

/* How much of `room` is left for the `data` or the `files` that the result does not have yet. */
size_t result_data_room(const struct job *job, const struct result *result, size_t room);
size_t result_files_room(const struct job *job, const struct result *result, size_t room);

/* Appends the result as one line of JSON, without the newline, cut to at most `room` bytes. */
int result_render(const struct job *job, const struct result *result, size_t room, struct buffer *text,
                  struct error *error);

/* Appends the rendered result with `reply_error` added. */
void result_append_with_reply_error(struct buffer *text, struct slice rendered, const char *topic,
                                    const char *reason);

/* Appends a small `error` result that stands for a rendered one which Kafka will not take. */
void result_append_undeliverable(struct buffer *text, struct slice rendered, const char *reason);
