/* What the two directions of `sandq cp` share. A file that fails is named, and the others are still copied.
 */
#pragma once

#include "client/cli/request.h"

#include <sys/types.h>

enum {
    COPY_WINDOW = 64, /* jobs under way */
};

struct copy {
    struct request request; /* its invocation's job names the session */
    int exit_code;          /* that of the first failure */
    bool stopped;           /* by a failure that the other files would meet too */
};

/* In `sources`, as in `destination`, "-" is a standard stream. */
void copy_in(struct copy *copy, const char *const *sources, size_t count, const char *destination);
void copy_out(struct copy *copy, const char *const *sources, size_t count, const char *destination);

bool copy_goes_on(const struct copy *copy);

/* The largest file that travels in one record. */
size_t copy_small_size(const struct copy *copy);

json_t *copy_new_job(const struct copy *copy, const char *op, const char *path);

/* Says the error, after `path` unless that is NULL. */
void copy_fail(struct copy *copy, int exit_code, const char *path, const struct error *error);

/* The same, for a failure of the connection. */
void copy_stop(struct copy *copy, const struct error *error);

/* True if it is `ok`. Else it is a failure of `path`. */
bool copy_accept(struct copy *copy, const sandq_result *answer, const char *path);

/* True with a result of any status in the request. */
bool copy_exchange(struct copy *copy, const json_t *job);
bool copy_transfer(struct copy *copy, transfer_function *transfer, const json_t *job, int fd,
                   const char *path);

/* Whether the request's result is a refusal, after which another way may still work. */
bool copy_was_rejected(const struct copy *copy);

/* The last name in `path`, or "." where it stands for a folder's contents. The caller frees these two. */
char *copy_name_of(const char *path);
char *copy_join(const char *folder, const char *name);

static inline bool copy_names_folder(const char *path)
{
    return *path && path[strlen(path) - 1] == '/';
}
