#include "worker/ops/steps/file_work.h"

#include "common/alloc/alloc.h"
#include "common/base/utf8.h"
#include "common/json/text.h"

enum {
    SHOWN_PATH_BYTES = 300, /* so that the reason fits in the message */
};

/* Any other errno is a failure of the sandbox's surroundings. */
static const struct errno_problem {
    int number;
    enum problem_code code;
    const char *reason; /* for one that strerror() does not tell well */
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
    const char *reason = problem_for(number).reason;
    return reason ? reason : strerror(number);
}

bool file_accept(struct task *task, int number, const char *field, const char *path)
{
    if (number == 0)
        return true;
    if (number == ECANCELED && !file_accept_content(task))
        return false;
    struct slice shown = utf8_tail(slice_of(path), SHOWN_PATH_BYTES);
    problem_add_detail(&task->result.problem, "path", json_from_bytes(slice_of(path)));
    return problem_set(&task->result.problem, problem_for(number).code, field, "%s%s: %s",
                       shown.data == path ? "" : "...", shown.data, file_reason(number));
}

bool file_accept_content(struct task *task)
{
    if (task->cancelled && !task->result.ran)
        task->result.status = STATUS_CANCELLED;
    return content_succeeded(task);
}

static struct spool *spool_of(struct task *task)
{
    struct file_work *work = file_work_of(task);
    if (!work->spool)
        work->spool = content_new_spool(task);
    return work->spool;
}

bool file_spill(void *task, struct slice bytes)
{
    return content_append(task, spool_of(task), bytes);
}

enum step_result file_store_spool(struct task *task, content_stored_fn *stored)
{
    /* A spool has no file until something, if only nothing, has been appended. */
    if (!file_spill(task, slice_of("")))
        return STEP_DONE;
    return content_store(task, TAKE_PTR(file_work_of(task)->spool), stored);
}

void file_drop_spool(struct task *task)
{
    spool_destroy(TAKE_PTR(file_work_of(task)->spool));
}

size_t file_data_room(const struct task *task)
{
    return result_data_room(&task->job, &task->result,
                            result_room((size_t)task->executor->settings->max_record_bytes));
}

int64_t file_mode_of(const json_t *object)
{
    const char *mode = json_string_value(json_member(object, "mode"));
    return mode ? strtol(mode, NULL, 8) : FILE_ABSENT;
}

const char *file_job_text(const struct task *task, const char *name)
{
    return json_string_value(job_field(&task->job, name));
}
