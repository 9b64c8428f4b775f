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
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sandq_client sandq_client;
typedef struct sandq_result sandq_result;
typedef struct sandq_event sandq_event;
typedef struct sandq_batch sandq_batch;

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
 * Never blocks, except to look up a `reply_to` topic or to keep a batch's record.
 */
int sandq_submit(sandq_client *client, enum sandq_queue queue, const char *job, size_t size, void *user_data);

/*
 * Returns 1 with the next result, which the caller destroys. Returns 0 when `timeout_ms` has passed, and at
 * once when no job is pending. -EHOSTUNREACH if Kafka has been out of reach for "connect-timeout-ms": the
 * client keeps trying, so call again to wait longer. If Kafka has deleted a job or its result, the job's
 * result is an "error" with the code "record_deleted".
 */
int sandq_receive(sandq_client *client, int timeout_ms, sandq_result **result);

/*
 * Cancels the pending jobs that were submitted with `user_data`, and no others, whatever their ids. Each
 * still gets its result: "cancelled", unless it ended first. -ENOENT if no such job is without a result.
 *
 * The request leaves once Kafka has taken the job, so go on receiving.
 */
int sandq_cancel(sandq_client *client, const void *user_data);

/* How many jobs were submitted and have not had their results received. */
size_t sandq_pending(const sandq_client *client);

/*
 * For an event loop: a descriptor that is readable when the client has something to do. Then call
 * sandq_receive() with a timeout of 0 until it returns 0, and after that retry a submit that gave -EAGAIN.
 * It is the same for the client's whole life. Do not read or close it.
 */
int sandq_fd(const sandq_client *client);

/* ---- Batches that outlive their client, on Kafka only. See docs/batches.md. ---- */

/*
 * As sandq_submit(), for a job whose result someone else will read. It is pending until Kafka has taken it,
 * so receive until none is pending. Only a job that cannot be sent gives a result.
 */
int sandq_send(sandq_client *client, enum sandq_queue queue, const char *job, size_t size, void *user_data);

enum sandq_batches {
    SANDQ_BATCHES_NEW = 0, /* a label that was used before starts afresh */
    SANDQ_BATCHES_RESUME =
        1, /* a job that its batch has already is not sent again, and gets that job's result */
};

/*
 * Once, after connecting. From now on, jobs that have a `batch` label are recorded as batches. If that is
 * impossible, submitting such a job gives -ENOTSUP and ends the recording: the job was not sent, and may be
 * submitted again without it. -ENODATA if Kafka has deleted part of a batch that is to be resumed.
 *
 * A batch has one sender, the latest. Once another client has begun to send it, submitting its jobs and
 * sandq_batches_end() give -ESTALE.
 */
int sandq_batches_begin(sandq_client *client, enum sandq_batches mode);

/* Starts a batch as its first job would, so that it may be empty. `tenant` may be NULL. */
int sandq_batches_add(sandq_client *client, const char *tenant, const char *label);

/* After the last job. Blocks until Kafka has them all, and records each batch's size. Results are kept. */
int sandq_batches_end(sandq_client *client);

enum sandq_count {
    SANDQ_COUNT_SENT = 0,     /* jobs that Kafka has taken from this client */
    SANDQ_COUNT_RESUMED = 1,  /* jobs that had been sent before, and were not sent again */
    SANDQ_COUNT_LEFT_OUT = 2, /* jobs that had been sent before, and have not been submitted now */
};

/* Over all the batches that the client has recorded. */
uint64_t sandq_batches_count(const sandq_client *client, enum sandq_count which);

/*
 * Starts to read a batch's results. The client lends its settings and its error, need not be connected, and
 * must outlive the batch. `tenant` may be NULL. For a batch without a record, it reads the results since
 * `since_ms` (after 1970), or gives -ENOENT if that is negative. With `follow`, it waits for those that are
 * still to come.
 */
int sandq_batch_open(sandq_client *client, const char *tenant, const char *label, int64_t since_ms,
                     int follow, sandq_batch **batch);

/*
 * Returns 1 with a result, each job's once, which the caller destroys. Returns 0 at the end, or a little
 * after `timeout_ms`. -ESTALE if the label was used again meanwhile, and -ENODATA if Kafka has deleted
 * jobs or results.
 */
int sandq_batch_next(sandq_batch *batch, int timeout_ms, sandq_result **result);

/* Not 0 once every job's result was given or, without `follow`, all that there were. */
int sandq_batch_ended(const sandq_batch *batch);

/* How many jobs it has, or -1 while that is not known. */
int64_t sandq_batch_size(const sandq_batch *batch);

/* Accepts NULL. */
void sandq_batch_close(sandq_batch *batch);

/* ---- Events ---- */

enum sandq_events {
    SANDQ_EVENTS_OWN = 0, /* of this client's jobs and processes that have `live_output` */
    SANDQ_EVENTS_ALL = 1, /* of the whole namespace, with those of sessions */
};

/* The event, and all that it gives, lives until this returns. It must not call anything on the client. */
typedef void sandq_event_function(void *context, const sandq_event *event);

/*
 * Before connecting, asks for the events from then on. `function` is called from within the calls that
 * receive. Events are best effort, and on Kafka a job's last ones may come after its result.
 */
int sandq_watch_events(sandq_client *client, enum sandq_events which, sandq_event_function *function,
                       void *context);

/* The whole event, exactly as it was published. */
const char *sandq_event_json(const sandq_event *event, size_t *size);

/* "output", "process.exited", "session.created" and so on. Later releases may add others. */
const char *sandq_event_type(const sandq_event *event);

/* That of the job that it is about, if the job is this client's and has no result yet. Else NULL. */
void *sandq_event_user_data(const sandq_event *event);

/* Of an "output" event: "stdout" or "stderr", the exact bytes, and where in the stream they start. */
const char *sandq_event_stream(const sandq_event *event);
const char *sandq_event_bytes(const sandq_event *event, size_t *size);
uint64_t sandq_event_offset(const sandq_event *event);

/* From 1. A job that is tried again starts its streams afresh. */
int sandq_event_attempt(const sandq_event *event);

/* ---- Blobs and large files ---- */

/* Called after each chunk, and a few times a second meanwhile. Anything but 0 ends the transfer. */
typedef int sandq_progress_function(void *context, uint64_t bytes_done);

/*
 * Sends all that `fd` has left, in as many jobs as it takes, several at a time and in bounded memory. `job`
 * is a "blob.put" or a "file.write" without content. `progress` may be NULL.
 *
 * Returns 0 with the first result that is not "ok", or else the last: for a blob, that has its name in
 * `data`. -ECANCELED if `progress` said so. Results of other jobs are kept for sandq_receive().
 */
int sandq_upload(sandq_client *client, const char *job, size_t size, int fd,
                 sandq_progress_function *progress, void *context, sandq_result **result);

/*
 * Likewise writes a whole blob or file to `fd`, in order. `job` is a "blob.get" or a "file.read" without a
 * range. -EBADMSG if the bytes of a blob do not match its name.
 */
int sandq_download(sandq_client *client, const char *job, size_t size, int fd,
                   sandq_progress_function *progress, void *context, sandq_result **result);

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
