#include "worker/ops/steps/file_work.h"

#include "common/alloc/alloc.h"
#include "common/base/utf8.h"
#include "common/json/text.h"
#include "worker/ops/steps/steps.h"

enum {
    SHOWN_PATH_BYTES = 300, /* so that the reason fits in the message */
};

/* Any other errno is a runtime_failure. */
static const struct errno_problem {
    int number;
    enum problem_code code;
    const char *reason; /* where strerror() does not explain it well */
} errno_problems[] = {
    {ENOENT, PROBLEM_NOT_FOUND, NULL},
    {ENOTDIR, PROBLEM_NOT_FOUND, "something on the way to it is not a folder"},
    {EEXIST, PROBLEM_ALREADY_EXISTS, NULL},
    {EISDIR, PROBLEM_ALREADY_EXISTS, NULL},
    {EROFS, PROBLEM_READ_ONLY, NULL},
    {EACCES, PROBLEM_NOT_ALLOWED, NULL},
    {EPERM, PROBLEM_NOT_ALLOWED, NULL},
    {ETXTBSY, PROBLEM_NOT_ALLOWED, "it is a program that is running"},
    {EBUSY, PROBLEM_NOT_ALLOWED, "something is mounted there, or a process keeps writing there"},
    {EXDEV, PROBLEM_NOT_ALLOWED, "it cannot be moved to another mount"},
    {EOPNOTSUPP, PROBLEM_NOT_ALLOWED, NULL},
    {ERRNO_NO_BUNDLES, PROBLEM_NOT_ALLOWED, "this image's /mnt is a link, so it cannot have bundles"},
    {ENOSPC, PROBLEM_NO_SPACE, NULL},
    {EDQUOT, PROBLEM_NO_SPACE, NULL},
    {EFBIG, PROBLEM_NO_SPACE, NULL},
    {ENOMEM, PROBLEM_NO_SPACE, NULL},
    {EAGAIN, PROBLEM_LIMIT_EXCEEDED, "the sandbox has no process to spare, or the file is leased"},
    {ENOTEMPTY, PROBLEM_INVALID_JOB, "the folder is not empty"},
    {ELOOP, PROBLEM_INVALID_JOB, NULL},
    {ENAMETOOLONG, PROBLEM_INVALID_JOB, NULL},
    {EINVAL, PROBLEM_INVALID_JOB, NULL},
    {ESPIPE, PROBLEM_INVALID_JOB, NULL},
    {ERRNO_NOT_A_FILE, PROBLEM_INVALID_JOB, "it is not a regular file"},
    {ERRNO_NOT_A_FOLDER, PROBLEM_INVALID_JOB, "it is not a folder, or a link is on the way"},
    {EINTR, PROBLEM_RUNTIME_FAILURE, "a signal in the sandbox ended the operation"},
    {ETIMEDOUT, PROBLEM_RUNTIME_FAILURE, "the operation took too long"},
};

static void release_work(void *part)
{
    struct file_work *work = part;
    content_release(&work->content);
    string_list_release(&work->arguments);
    spool_destroy(work->spool);
    string_list_release(&work->sources);
}

struct file_work *file_work_of(struct task *task)
{
    static const struct part_kind kind = {sizeof(struct file_work), release_work};
    return parts_get(&task->parts, &kind);
}

static struct errno_problem problem_for(int number)
{
    for (size_t i = 0; i < LENGTH_OF(errno_problems); i++)
        if (errno_problems[i].number == number)
            return errno_problems[i];
    return (struct errno_problem){number, PROBLEM_RUNTIME_FAILURE, NULL};
}

const char *file_reason(int number)
{
    return problem_for(number).reason ?: strerror(number);
}

bool file_check_errno(struct task *task, int number, const char *field, const char *path)
{
    if (number == 0)
        return true;
    if (number == ECANCELED && !task_check_progress(task))
        return false;
    if (number == ENOMEM && task->sandbox && sandbox_was_starved(task->sandbox)) {
        task_fail_for_memory(task, "a file operation failed while the worker had run out of memory");
        return false;
    }
    struct slice shown = utf8_tail(slice_of(path), SHOWN_PATH_BYTES);
    task_add_detail(task, "path", json_from_bytes(slice_of(path)));
    return task_fail(task, problem_for(number).code, field, "%s%s: %s", shown.data == path ? "" : "...",
                     shown.data, file_reason(number));
}

bool file_spool(void *task, struct slice bytes)
{
    return content_spool(task, &file_work_of(task)->spool, bytes);
}

void file_store_spool(struct task *task, content_stored_fn *stored)
{
    /* A spool has no file before its first append, so an empty one needs this. */
    if (file_spool(task, slice_of("")))
        content_store(task, TAKE_PTR(file_work_of(task)->spool), stored);
    else
        stored(task, NULL);
}

void file_drop_spool(struct task *task)
{
    spool_destroy(TAKE_PTR(file_work_of(task)->spool));
}

size_t file_data_room(const struct task *task)
{
    return result_data_room(&task->job, &task->result, task_result_room(task));
}

int64_t file_mode_of(const json_t *object)
{
    const char *mode = json_member_string(object, "mode");
    return mode ? strtol(mode, NULL, 8) : FILE_ABSENT;
}

static void on_answer(void *context, const struct file_answer *answer)
{
    struct task *task = context;
    struct file_work *work = file_work_of(task);
    struct slice bytes = answer->bytes;
    struct file_metadata metadata;
    int64_t size = file_take_metadata(&bytes, &metadata) ? metadata.size : work->content.size;
    file_check_errno(task, answer->number, work->field, work->path);
    content_release(&work->content);
    work->on_written(task, size);
}

static void send_content(struct task *task)
{
    struct file_work *work = file_work_of(task);
    if (!task_check_progress(task)) {
        work->on_written(task, 0);
        return;
    }
    char **size = &work->arguments.items[work->size_at];
    free(*size);
    *size = alloc_string(FILE_NUMBER(work->content.size));
    const struct file_request request = {
        .arguments = string_list_items(&work->arguments),
        .is_for_bundle = work->is_for_bundle,
        .max_answer = sizeof(struct file_metadata),
    };
    content_send(&work->content, task, request, on_answer);
}

static void list_arguments(struct file_work *work, const struct file_write *write)
{
    struct string_list *arguments = &work->arguments;
    string_list_release(arguments);
    for (const char *const *word = write->before; *word; word++)
        string_list_add(arguments, *word);
    work->path = arguments->items[arguments->count - 1];
    string_list_add(arguments, FILE_NUMBER(file_mode_of(write->file)));
    work->size_at = arguments->count;
    string_list_add(arguments, "");
    if (write->after)
        string_list_add(arguments, write->after);
}

enum step_result file_write(struct task *task, const struct file_write *write, file_written_fn *written)
{
    struct file_work *work = file_work_of(task);
    list_arguments(work, write);
    work->is_for_bundle = write->is_for_bundle;
    work->on_written = written;
    snprintf(work->field, sizeof work->field, "%s%s%s", write->at, *write->at ? "." : "", write->member);

    if (content_load(task, write->file, CONTENT_OF_FILE, write->at, &work->content, send_content) ==
        STEP_DONE)
        send_content(task);
    return STEP_WAITING;
}

static void on_one_written(struct task *task, UNUSED int64_t size)
{
    file_work_of(task)->written++;
    task_repeat_step(task);
}

enum step_result step_write_files(struct task *task)
{
    size_t index = file_work_of(task)->written;
    const json_t *file = json_array_get(job_field(&task->job, "files"), index);
    if (!file)
        return STEP_DONE;
    AUTO_FREE char *at = alloc_printf("files.%zu", index);
    const char *path = json_member_string(file, "path");
    return file_write(task,
                      &(struct file_write){file, at, "path", .before = FILE_ARGUMENTS(FILE_REPLACE, path)},
                      on_one_written);
}
