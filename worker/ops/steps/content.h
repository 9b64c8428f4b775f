/*
 * Content on its way into a sandbox, from a job's text, a URL or a blob; and on its way out, to a blob.
 *
 * A call that returns STEP_WAITING calls `done` later, from the event loop. One that returns STEP_DONE does
 * not. Either way it has worked if content_succeeded(); otherwise the task has its problem or was cancelled,
 * and task_resume() ends it. A task makes one such call at a time, and destroying the task stops the call.
 */
#pragma once

#include "worker/executor/task.h"
#include "worker/sandbox/file_request.h"
#include "worker/services/blobs/spool.h"

/* The members that may hold it. */
enum content_form {
    CONTENT_OF_FILE,     /* content, content_base64, url, blob */
    CONTENT_OF_STDIN,    /* stdin, stdin_base64, stdin_blob */
    CONTENT_OF_EXPECTED, /* expected_stdout, expected_base64, expected_blob */
};

/* Zeroed is empty. */
struct content {
    bool is_file;
    struct slice bytes; /* unless `is_file`; absent where the object has none of the members */
    int fd;             /* if `is_file`: a regular file, at offset 0 */
    int64_t size;       /* of either */

    struct buffer decoded;
    struct spool *spool;
};

void content_release(struct content *content);

/* Whether `object` has any of the members. */
bool content_is_given(const json_t *object, enum content_form form);

/* Appends to content that began empty: in memory, then in a spool. False, with the task's problem, if that is
 * full. */
bool content_grow(struct task *task, struct content *content, struct slice bytes);

/* As sandbox_file_request(), with the content for its input. */
void content_send(const struct content *content, struct sandbox *sandbox, struct file_request request,
                  file_answered_fn *answered, void *context);

typedef void content_done_fn(struct task *task);

static inline bool content_succeeded(const struct task *task)
{
    return task->result.problem.code == PROBLEM_NONE && !task->cancelled;
}

/*
 * Releases `content` and fills it anew; it must stay where it is until then. `object` is a part of the job,
 * and `path` is where: "files.2", or "" for the job itself.
 */
enum step_result content_load(struct task *task, const json_t *object, enum content_form form,
                              const char *path, struct content *content, content_done_fn *done);

/* The part of a task that holds the standard input of the job's program. */
struct job_input {
    struct content content;

    /* With a `stdin_process`, the input comes from process.write jobs while the program runs. */
    bool is_streamed, is_closed;
    size_t (*write)(struct task *task, struct slice bytes, bool closes); /* NULL unless it runs now */
    sandbox_ended_fn *program_ended;
};

struct job_input *job_input_of(struct task *task);

/* Loads the job's standard input, if it has any. */
step_fn step_load_input;

/* The largest blob that can be stored: 0 if the worker has no store. */
int64_t content_max_blob_bytes(const struct task *task);

struct spool *content_new_spool(const struct task *task);

/* As spool_append(). False, with the task's problem set, if there is no room. */
bool content_append(struct task *task, struct spool *spool, struct slice bytes);

/* `blob` is "sha256:HEX", or NULL unless content_succeeded(). */
typedef void content_stored_fn(struct task *task, const char *blob);

/* Takes `spool`, and stores it as a blob of the job's tenant. There must be a store. Returns STEP_WAITING. */
enum step_result content_store(struct task *task, struct spool *spool, content_stored_fn *stored);
