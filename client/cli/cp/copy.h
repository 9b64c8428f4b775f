/* What both directions of `sandq cp` share. A file that fails is reported, and the rest are copied. */
#pragma once

#include "client/cli/request/request.h"

#include <sys/types.h>

enum {
    COPY_WINDOW = 64, /* the most jobs in flight */
};

struct copy {
    struct cli_request request; /* its invocation's job names the session */
    int exit_code;              /* of the first failure */
    bool stopped;               /* by a failure that the other files would meet too */
};

bool copy_continues(const struct copy *copy);

/* Returns the size of the largest file that travels in one record. */
size_t copy_small_size(const struct copy *copy);

json_t *copy_new_job(const struct copy *copy, const char *op, const char *path);

/* Prints the error, after `path` unless that is NULL. */
void copy_fail(struct copy *copy, int exit_code, const char *path, const struct error *error);

/* Reports a failure of the connection, which stops the copy. */
void copy_stop(struct copy *copy, const struct error *error);

/* Returns true if the result is `ok`, and otherwise reports a failure of `path`. */
bool copy_accept(struct copy *copy, const sandq_result *answer, const char *path);

/* These return true if the request now has a result, of any status. */
bool copy_exchange(struct copy *copy, const json_t *job);
bool copy_transfer(struct copy *copy, transfer_function *transfer, const json_t *job, int fd,
                   const char *path);

/* Exchanges the job, and returns what copy_accept() does for its result. */
bool copy_run(struct copy *copy, const json_t *job, const char *path);

/* Whether the last job was rejected, in which case another method may still work. */
bool copy_was_rejected(const struct copy *copy);

/* Returns the last name in `path`, or "." for a folder's contents. The caller frees both results. */
char *copy_name_of(const char *path);
char *copy_join(const char *folder, const char *name);

static inline bool copy_names_folder(const char *path)
{
    return *path && path[strlen(path) - 1] == '/';
}
