/*
 * libsandq: sends jobs to sandq and receives their results. The manual is docs/libsandq.md.
 *
 * Jobs and results are JSON text, so the library carries fields and operations that are newer than it is.
 *
 * Errors.   A function that can fail returns a negative errno, and sandq_error() describes it. What is wrong
 *           with a job is no error: it is that job's result. The library never exits, prints or raises a
 *           signal.
 * Threads.  A client is for one thread at a time, and does not survive fork(). Clients share nothing. A
 *           result never changes, and may outlive its client.
 */
#ifndef SANDQ_SANDQ_H
#define SANDQ_SANDQ_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sandq_client sandq_client;
typedef struct sandq_result sandq_result;

/* A session's jobs keep their order within one queue, and not between two. */
enum sandq_queue {
    SANDQ_QUEUE_INTERACTIVE = 0,
    SANDQ_QUEUE_BULK = 1, /* yields free slots to interactive jobs */
    SANDQ_QUEUE_CONTROL =
        2, /* for operations that take no slot, such as session.kill: overtakes any backlog */
};

/* As a `timeout_ms`. */
#define SANDQ_FOREVER (-1)

/* The library's release, such as "0.1.0". */
const char *sandq_version(void);

/* ---- Setting up ---- */

/* NULL, with errno set, if memory or descriptors ran out. */
sandq_client *sandq_client_new(void);

/* Accepts NULL. Jobs that Kafka has taken still run; those of a local worker are killed. */
void sandq_client_destroy(sandq_client *client);

/*
 * Before connecting, sets what `sandq --help` lists as a setting, such as "kafka" or "namespace". Whatever is
 * not set comes from the SANDQ_* variables, then the configuration file, then the defaults. For
 * sandq_connect_local() it also takes the settings of sandq-worker, such as "mount"; each call adds to a
 * list.
 */
int sandq_set(sandq_client *client, const char *name, const char *value);

/* Connects to a cluster. Blocks for up to "connect-timeout-ms", and may be called again if it fails. */
int sandq_connect(sandq_client *client);

/*
 * In place of a cluster, starts a worker as a child process, with the caller's stderr. `worker_path` may be
 * NULL to look for sandq-worker on PATH. Its sessions end with the client.
 */
int sandq_connect_local(sandq_client *client, const char *worker_path);

/* One line on the last call that failed. Valid until the next call on the client. */
const char *sandq_error(const sandq_client *client);

/* ---- Running jobs ---- */

/*
 * Runs one job and waits for its result, which the caller destroys. -ETIMEDOUT if it does not come in time;
 * the job may still run, and its result is dropped. Results of other jobs are kept for sandq_receive().
 */
int sandq_call(sandq_client *client, enum sandq_queue queue, const char *job, size_t size, int timeout_ms,
               sandq_result **result);

/*
 * Sends a copy of a job. After a return of 0, sandq_receive() gives exactly one result for it, which carries
 * `user_data`. -EAGAIN if too much is under way: receive, then try again.
 *
 * Never blocks, except to look up a `reply_to` topic that this client has not seen before.
 */
int sandq_submit(sandq_client *client, enum sandq_queue queue, const char *job, size_t size, void *user_data);

/*
 * Returns 1 with the next result, which the caller destroys. Returns 0 when `timeout_ms` has passed, and at
 * once when no job is pending. -EHOSTUNREACH if Kafka has been out of reach for "connect-timeout-ms": the
 * client keeps trying, so call again to wait longer.
 */
int sandq_receive(sandq_client *client, int timeout_ms, sandq_result **result);

/* How many jobs were submitted and have not had their results received. */
size_t sandq_pending(const sandq_client *client);

/*
 * For an event loop: a descriptor that is readable when the client has something to do. Then call
 * sandq_receive() with a timeout of 0 until it returns 0, and after that retry a submit that gave -EAGAIN.
 * It is the same for the client's whole life. Do not read or close it.
 */
int sandq_fd(const sandq_client *client);

/* ---- Results. What these return lives as long as the result, and ends in a NUL; `size` may be NULL. ---- */

/* Accepts NULL. */
void sandq_result_destroy(sandq_result *result);

/* The whole result, exactly as it was published. */
const char *sandq_result_json(const sandq_result *result, size_t *size);

void *sandq_result_user_data(const sandq_result *result);

/* "ok", "failed", "timeout", "rejected" and so on. Later releases may add others. */
const char *sandq_result_status(const sandq_result *result);

/* -1 if no program exited, or a signal killed it. */
int sandq_result_exit_code(const sandq_result *result);

/* The signal that killed the program, or 0. */
int sandq_result_signal(const sandq_result *result);

/* The exact bytes that the program wrote, up to its `output_bytes`. Empty if there are none. */
const char *sandq_result_stdout(const sandq_result *result, size_t *size);
const char *sandq_result_stderr(const sandq_result *result, size_t *size);

/* Why the status is "rejected" or "error". NULL for a result without an error. */
const char *sandq_result_error_code(const sandq_result *result);
const char *sandq_result_error_message(const sandq_result *result);

#ifdef __cplusplus
}
#endif

#endif
