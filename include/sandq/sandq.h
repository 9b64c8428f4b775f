/*
 * libsandq: sends jobs to sandq and receives their results. The manual is docs/reference/libsandq.md.
 *
 * Jobs and results are JSON text, so the library carries fields and operations that are newer than it is.
 *
 * Errors.   A function that can fail returns a negative errno, and sandq_error() describes it. A bad job
 *           gets a result that says so, and is not an error. The library never exits, prints or raises a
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
    SANDQ_QUEUE_BULK = 1,    /* yields free slots to interactive jobs */
    SANDQ_QUEUE_CONTROL = 2, /* overtakes any backlog; for operations that take no slot */
};

/* A `timeout_ms` that never ends. */
#define SANDQ_FOREVER (-1)

/* The library's release, such as "0.1.0". */
const char *sandq_version(void);

/* ---- Setting up ---- */

/* NULL, with errno set, if memory or descriptors ran out. */
sandq_client *sandq_client_new(void);

/* Accepts NULL. Jobs that Kafka has taken still run; those of a local worker are killed. */
void sandq_client_destroy(sandq_client *client);

/*
 * Before connecting, sets a setting that `sandq --help` lists, such as "kafka". The others come from the
 * SANDQ_* variables, then the configuration file, then the defaults. Before sandq_connect_local(), it also
 * takes the settings of sandq-worker. For a list, such as "mount", each call adds a value.
 */
int sandq_set(sandq_client *client, const char *name, const char *value);

typedef void sandq_warning_function(void *context, const char *message);

/*
 * `function` gets one line for each thing that is no failure, but that the user should know, such as a topic
 * setting that Kafka has refused. It is called from within the client's calls. NULL drops the warnings.
 */
void sandq_watch_warnings(sandq_client *client, sandq_warning_function *function, void *context);

/* Connects to a cluster. Blocks for up to "connect-timeout-ms", and may be called again if it fails. */
int sandq_connect(sandq_client *client);

/*
 * Starts a worker as a child process, in place of a cluster. It shares the caller's stderr, and its sessions
 * end with the client. If `worker_path` is NULL, sandq-worker is looked for on PATH.
 */
int sandq_connect_local(sandq_client *client, const char *worker_path);

/* Describes the last failure in one line, which is valid until the next call on the client. */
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
 * Cancels the pending jobs that were submitted with `user_data`, whatever their ids. Each still gets a
 * result, which is "cancelled" unless the job ended first. -ENOENT if no such job is waiting.
 *
 * The request is sent only once Kafka has taken the job, so go on receiving.
 */
int sandq_cancel(sandq_client *client, const void *user_data);

/* How many jobs were submitted and have not had their results received. */
size_t sandq_pending(const sandq_client *client);

/*
 * A descriptor for an event loop, which is readable when the client has work. Then call sandq_receive() with
 * a timeout of 0 until it returns 0, and retry any submit that gave -EAGAIN. The descriptor never changes. Do
 * not read or close it.
 */
int sandq_fd(const sandq_client *client);

/* ---- Batches that outlive their client, on Kafka only ---- */

/*
 * Like sandq_submit(), for a job whose result someone else will read. The job is pending until Kafka has
 * taken it, so receive until none is pending. Only a job that cannot be sent gives a result.
 */
int sandq_send(sandq_client *client, enum sandq_queue queue, const char *job, size_t size, void *user_data);

enum sandq_batches {
    SANDQ_BATCHES_NEW = 0,    /* a label that was used before starts afresh */
    SANDQ_BATCHES_RESUME = 1, /* a job that was sent before is not sent again, and gets its result */
};

/*
 * Call it once, after connecting, to record jobs that have a `batch` label as batches. If no record can be
 * kept, submitting such a job gives -ENOTSUP and ends the recording. That job was not sent, and may be
 * submitted again. A submit gives -ENODATA if Kafka has deleted part of a batch that is to be resumed.
 *
 * Only the latest sender of a batch may go on. Once another client has begun to send the batch, submitting
 * its jobs and sandq_batches_end() give -ESTALE.
 */
int sandq_batches_begin(sandq_client *client, enum sandq_batches mode);

/* Starts a batch without a job, so that the batch may be empty. `tenant` may be NULL. */
int sandq_batches_add(sandq_client *client, const char *tenant, const char *label);

/* Blocks until Kafka has every job, and records each batch's size. Results are kept for sandq_receive(). */
int sandq_batches_end(sandq_client *client);

enum sandq_count {
    SANDQ_COUNT_SENT = 0,     /* jobs that Kafka has taken from this client */
    SANDQ_COUNT_RESUMED = 1,  /* jobs that had been sent before, and were not sent again */
    SANDQ_COUNT_LEFT_OUT = 2, /* jobs that had been sent before, and have not been submitted now */
};

/* Counts jobs over all the batches that the client has recorded. */
uint64_t sandq_batches_count(const sandq_client *client, enum sandq_count which);

/*
 * Starts to read a batch's results, with the client's settings and error. The client need not be connected,
 * but must outlive the batch. `tenant` may be NULL. A batch without a record is read from the Unix time
 * `since_ms`, or gives -ENOENT if that is negative. With `follow`, reading waits for later results.
 */
int sandq_batch_open(sandq_client *client, const char *tenant, const char *label, int64_t since_ms,
                     int follow, sandq_batch **batch);

/*
 * Returns 1 with a result, which the caller destroys; each job's comes once. Returns 0 at the end, or a
 * little after `timeout_ms`. -ESTALE if the label was used again, and -ENODATA if Kafka has deleted jobs or
 * results.
 */
int sandq_batch_next(sandq_batch *batch, int timeout_ms, sandq_result **result);

/* Nonzero once every job's result was given or, without `follow`, every result so far. */
int sandq_batch_ended(const sandq_batch *batch);

/* How many jobs the batch has, or -1 while that is not known. */
int64_t sandq_batch_size(const sandq_batch *batch);

/* Accepts NULL. */
void sandq_batch_close(sandq_batch *batch);

/* ---- Events ---- */

enum sandq_events {
    SANDQ_EVENTS_OWN = 0, /* of this client's jobs and processes that have `live_output` */
    SANDQ_EVENTS_ALL = 1, /* of the whole namespace, with those of sessions */
};

/* The event and its strings live until the function returns. The function must not use the client. */
typedef void sandq_event_function(void *context, const sandq_event *event);

/*
 * Call it before connecting, to get the events from then on. `function` is called from within the calls that
 * receive. Events are best effort, and on Kafka a job's last events may come after its result.
 */
int sandq_watch_events(sandq_client *client, enum sandq_events which, sandq_event_function *function,
                       void *context);

/* The whole event, exactly as it was published. */
const char *sandq_event_json(const sandq_event *event, size_t *size);

/* "output", "process.exited", "session.created" and so on. Later releases may add others. */
const char *sandq_event_type(const sandq_event *event);

/* The `user_data` of the event's job, if that is this client's and has no result yet. Otherwise NULL. */
void *sandq_event_user_data(const sandq_event *event);

/* Of an "output" event: "stdout" or "stderr", the exact bytes, and where in the stream they start. */
const char *sandq_event_stream(const sandq_event *event);
const char *sandq_event_bytes(const sandq_event *event, size_t *size);
uint64_t sandq_event_offset(const sandq_event *event);

/* Attempts count from 1. A job that is tried again starts its streams afresh. */
int sandq_event_attempt(const sandq_event *event);

/* ---- Blobs and large files ---- */

/* Called after each chunk, and a few times a second meanwhile. Anything but 0 ends the transfer. */
typedef int sandq_progress_function(void *context, uint64_t bytes_done);

/*
 * Sends the rest of `fd` in chunks, several at a time and in bounded memory. `job` is a "blob.put" or a
 * "file.write" without content. `progress` may be NULL.
 *
 * Returns 0 with the first result that is not "ok", or else with the last, whose `data` names a blob.
 * -ECANCELED if `progress` ended the transfer. Results of other jobs are kept for sandq_receive().
 */
int sandq_upload(sandq_client *client, const char *job, size_t size, int fd,
                 sandq_progress_function *progress, void *context, sandq_result **result);

/*
 * Like sandq_upload(), but writes a whole blob or file to `fd`, in order. `job` is a "blob.get" or a
 * "file.read" without a range. -EBADMSG if the bytes of a blob do not match its name.
 */
int sandq_download(sandq_client *client, const char *job, size_t size, int fd,
                   sandq_progress_function *progress, void *context, sandq_result **result);

/* ---- Results. Each string lives as long as its result, and ends in a NUL. `size` may be NULL. ---- */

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
