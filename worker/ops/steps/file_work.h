/* What the steps that move files have in common. */
#pragma once

#include "common/alloc/string_list.h"
#include "worker/ops/steps/content.h"
#include "worker/sandbox/file_request.h"

/* `size` is the whole file's. It has worked if file_succeeded(). */
typedef void file_written_fn(struct task *task, int64_t size);

/* The part of a task that these steps keep. */
struct file_work {
    size_t written; /* how many of the job's files or attachments have been dealt with */

    /* The file on its way in. */
    struct content content;
    struct string_list arguments;
    size_t size_at; /* which of them is to be the content's size */
    bool is_for_bundle;
    char field[48];
    const char *path;
    file_written_fn *on_written;

    /* Those on their way out. */
    struct spool *spool;
    struct string_list sources; /* the exact path of each of the result's `files`; empty for a figure */
    size_t stored;              /* how many of those have been dealt with */
    size_t content_room;        /* left in the record */
    int64_t stored_bytes;
};

/* Made on first use. */
struct file_work *file_work_of(struct task *task);

static inline bool file_succeeded(const struct task *task)
{
    return task->result.problem.code == PROBLEM_NONE && task->result.status != STATUS_CANCELLED;
}

/* True for 0. For any other errno, it gives the task its problem, or its status if it was cancelled. */
bool file_accept(struct task *task, int number, const char *field, const char *path);

/* What an errno of a file operation means, in words. */
const char *file_reason(int number);

/* As content_succeeded(), but a task that was cancelled in its last step gets that status too. */
bool file_accept_content(struct task *task);

/* A file_reading_spec's `spill`, with the task for its context. It fills the work's spool. */
bool file_spill(void *task, struct slice bytes);

/* Stores that spool. It returns STEP_DONE, and does not call back, only where the task has got a problem. */
enum step_result file_store_spool(struct task *task, content_stored_fn *stored);
void file_drop_spool(struct task *task);

/* The bytes that the task's `data` may take in its record. */
size_t file_data_room(const struct task *task);

/* The `mode` of a job or of one of its files, or FILE_ABSENT. */
int64_t file_mode_of(const json_t *object);

/* The text of one of the job's fields, or NULL. */
const char *file_job_text(const struct task *task, const char *name);
