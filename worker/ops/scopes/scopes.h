/* What a session remembers of its scopes: what was imported, what was exported, and how much. */
#pragma once

#include "common/base/digest.h"
#include "worker/executor/task.h"

enum {
    SCOPE_MAX_FILE_BYTES = 10 << 20,
    SCOPE_MAX_FILES = 100,
    SCOPE_MAX_BYTES = 50 << 20,
    SCOPE_WARNING_BYTES = 2048, /* a warning of this size gets no further sentence */
};

struct scopes {
    json_t *records; /* by scopes_key() */

    /* These describe the last export, until its result is delivered and its files are removed. */
    json_t *unconfirmed; /* the records that the export adds */
    json_t *removals;    /* [{path, sha256}] */

    struct buffer warning; /* for the next export */
};

struct scopes *scopes_of(struct session *session);

enum scope_record {
    RECORD_IMPORT, /* of an id: {name, size} */
    RECORD_EXPORT, /* of a digest and a path: true */
    RECORD_TOTALS, /* of the empty subject: {files, bytes} */
};

/* The key for `subject` in the job's scope. */
void scopes_key(const struct job *job, enum scope_record kind, struct slice subject,
                char key[SHA256_TEXT_SIZE]);

/* False, with the task's problem set, if the session cannot remember that many more records. */
bool scopes_have_room(struct task *task, size_t more);

/* Sets `limit_exceeded`, with its details. `path` may be NULL. Returns false. */
bool scopes_refuse(struct task *task, const char *field, const char *limit_type, int64_t limit,
                   int64_t actual, int64_t remaining, const char *path);

/* Adds a sentence about a file to a warning, which stays short. */
void scopes_warn(struct buffer *warning, const char *path, const char *reason);

/*
 * Ends an export. Once its result is delivered, the records count, and each file of `removals` that still has
 * its digest is removed. Both arguments are borrowed.
 */
void scopes_await_delivery(struct session *session, json_t *records, json_t *removals);
