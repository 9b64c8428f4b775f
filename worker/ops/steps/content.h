/*
 * Content that goes into a sandbox from a job's text, a URL or a blob, or comes out of it to a blob.
 *
 * A call that returns STEP_WAITING calls `done` later, from the event loop. One that returns STEP_DONE does
 * not. Either way the call has worked if task_may_go_on(). A task makes one such call at a time, and
 * destroying the task stops the call.
 */
#pragma once

#include "worker/executor/task.h"
#include "worker/sandbox/file_request.h"
#include "worker/services/blobs/spool.h"

/* Which members of a job may hold the content. */
enum content_form {
    CONTENT_OF_FILE,     /* content, content_base64, url, blob */
    CONTENT_OF_STDIN,    /* stdin, stdin_base64, stdin_blob */
    CONTENT_OF_EXPECTED, /* expected_stdout, expected_base64, expected_blob */
};

/* Zeroed is empty. */
struct content {
    bool is_file;
    struct slice bytes; /* absent if `is_file`, or if the object has none of the members */
    int fd;             /* if `is_file`: a regular file, at offset 0 */
    int64_t size;       /* in both cases */

    struct buffer decoded;
    struct spool *spool;
};

void content_release(struct content *content);

/* Whether `object` has the content as text, as base64 or as a blob. */
bool content_is_given(const json_t *object, enum content_form form);

/* Appends to content that began empty, in memory and later in a spool. False, with a problem, if full. */
bool content_grow(struct task *task, struct content *content, struct slice bytes);

/* For a step to return: sends a request to the task's sandbox. `answered` gets the task as its context. */
static inline enum step_result task_request_file(struct task *task, const struct file_request *request,
                                                 file_answered_fn *answered)
{
    sandbox_file_request(task->sandbox, request, answered, task);
    return STEP_WAITING;
}

/* As task_request_file(), with the content as the request's input. */
enum step_result content_send(const struct content *content, struct task *task, struct file_request request,
                              file_answered_fn *answered);

/*
 * Replaces `content`, which must not move until the call has ended. `object` is a part of the job, and `path`
 * says which: "files.2", or "" for the job itself.
 */
enum step_result content_load(struct task *task, const json_t *object, enum content_form form,
                              const char *path, struct content *content, task_fn *done);

/* The part of a task that holds the standard input of the job's program. */
struct job_input {
    struct content content;

    /* With a `stdin_process`, the input comes from process.write jobs while the program runs. */
    bool is_streamed, is_closed, has_ended;
    /* Returns how many bytes wait. It is NULL unless the program is running. */
    size_t (*write)(struct task *task, struct slice bytes, bool closes);
    sandbox_ended_fn *program_ended;
};

struct job_input *job_input_of(struct task *task);

/* Loads the job's standard input, if it has any. */
step_fn step_load_input;

/* The largest blob that can be stored: 0 if the worker has no store. */
int64_t content_max_blob_bytes(const struct task *task);

/* Appends to the spool, which is made if it is NULL. False, with the task's problem, if there is no room. */
bool content_spool(struct task *task, struct spool **spool, struct slice bytes);

/* `blob` is "sha256:HEX", or NULL on failure. */
typedef void content_stored_fn(struct task *task, const char *blob);

/* Takes `spool`, and stores it as a blob of the job's tenant. There must be a store. */
void content_store(struct task *task, struct spool *spool, content_stored_fn *stored);
