/* What the steps that move files share: writing a job's file, spooling output, and reporting an errno. */
#pragma once

#include "common/alloc/string_list.h"
#include "worker/ops/steps/content.h"
#include "worker/sandbox/file_request.h"

/* `size` is that of the whole file. The write has worked if file_succeeded(). */
typedef void file_written_fn(struct task *task, int64_t size);

/* The part of a task that these steps keep. */
struct file_work {
    size_t written; /* how many of the job's files or attachments have been dealt with */

    /* The file on its way in. */
    struct content content;
    struct string_list arguments;
    size_t size_at; /* the index of the argument that will be the content's size */
    bool is_for_bundle;
    char field[48];
    const char *path;
    file_written_fn *on_written;

    /* The files on their way out. */
    struct spool *spool;
    struct string_list sources; /* the exact path of each of the result's `files`; empty for a figure */
    size_t stored;              /* how many of those have been dealt with */
    size_t content_room;        /* left in the record */
    int64_t stored_bytes;
};

struct file_work *file_work_of(struct task *task);

static inline bool file_succeeded(const struct task *task)
{
    return !task_has_problem(task) && task->result.status != STATUS_CANCELLED;
}

/* True if the errno `number` is 0. Otherwise it gives the task its problem, or the status `cancelled`. */
bool file_check_errno(struct task *task, int number, const char *field, const char *path);

/* What an errno of a file operation means, in words. */
const char *file_reason(int number);

/* Takes the bytes that a read of a file does not keep in memory. Its context is the task. */
bool file_spool(void *task, struct slice bytes);

/* Stores the spool as a blob. After a failure, `stored` may be called from within the call. */
void file_store_spool(struct task *task, content_stored_fn *stored);
void file_drop_spool(struct task *task);

/* The bytes that the task's `data` may take in its record. */
size_t file_data_room(const struct task *task);

/* The `mode` of a job or of one of its files, or FILE_ABSENT. */
int64_t file_mode_of(const json_t *object);

struct file_write {
    const json_t *file; /* the job's object that has the content and the mode */
    const char *at;     /* where that is in the job: "files.2", or "" for the job itself */
    const char *member; /* the member of `file` that an error blames */

    const char *const *before; /* the arguments before the mode and the size, of which the path is the last */
    const char *after;         /* the argument after the mode and the size, or NULL */
    bool is_for_bundle;
};

/* For a step to return: writes a file. After a failure, `written` may be called from within the call. */
enum step_result file_write(struct task *task, const struct file_write *write, file_written_fn *written);
