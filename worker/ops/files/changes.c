/* The file operations that make one change, and file.resolve. */
#include "common/json/text.h"
#include "worker/ops/files/paths.h"
#include "worker/ops/steps/file_work.h"
#include "worker/ops/steps/steps.h"

static void on_changed(void *context, const struct file_answer *answer)
{
    struct task *task = context;
    if (file_check_errno(task, answer->number, "path", job_string(&task->job, "path")))
        task->result.data = json_object();
    task_resume(task);
}

/* The arguments after the path end at the first that is NULL. */
static enum step_result change(struct task *task, const char *verb, const char *a, const char *b,
                               const char *c)
{
    const struct file_request request = {.arguments =
                                             FILE_ARGUMENTS(verb, job_string(&task->job, "path"), a, b, c)};
    return task_request_file(task, &request, on_changed);
}

static const char *flag_of(const struct task *task, const char *name, bool otherwise)
{
    const json_t *flag = job_field(&task->job, name);
    return FILE_FLAG(flag ? json_is_true(flag) : otherwise);
}

static enum step_result step_mkdir(struct task *task)
{
    return change(task, FILE_MKDIR, flag_of(task, "parents", true), flag_of(task, "exist_ok", true),
                  FILE_NUMBER(file_mode_of(task->job.document)));
}

static enum step_result step_chmod(struct task *task)
{
    return change(task, FILE_CHMOD, FILE_NUMBER(file_mode_of(task->job.document)), NULL, NULL);
}

static enum step_result step_remove(struct task *task)
{
    return change(task, FILE_REMOVE, flag_of(task, "recursive", false), NULL, NULL);
}

static enum step_result step_link(struct task *task)
{
    return change(task, FILE_LINK, job_string(&task->job, "target"), NULL, NULL);
}

static enum step_result step_move(struct task *task)
{
    return change(task, FILE_MOVE, job_string(&task->job, "to"), NULL, NULL);
}

static enum step_result step_resolve(struct task *task)
{
    AUTO_FREE char *path = path_in_sandbox(&task->allocation->options, job_string(&task->job, "path"));
    task->result.data = json_pack("{so}", "path", json_from_bytes(slice_of(path)));
    return STEP_DONE;
}

step_fn *const file_mkdir_handler[] = {step_open_sandbox, step_mkdir, NULL};
step_fn *const file_chmod_handler[] = {step_open_sandbox, step_chmod, NULL};
step_fn *const file_remove_handler[] = {step_open_sandbox, step_remove, NULL};
step_fn *const file_link_handler[] = {step_open_sandbox, step_link, NULL};
step_fn *const file_move_handler[] = {step_open_sandbox, step_move, NULL};
step_fn *const file_resolve_handler[] = {step_open_sandbox, step_resolve, NULL};

static void on_written(struct task *task, int64_t size)
{
    if (file_succeeded(task))
        task->result.data = json_pack("{sI}", "size", (json_int_t)size);
    task_resume(task);
}

static enum step_result step_write(struct task *task)
{
    const json_t *offset = job_field(&task->job, "offset");
    bool is_patch = offset || job_is_true(&task->job, "append");
    const struct file_write write = {
        .file = task->job.document,
        .at = "",
        .member = "path",
        .before = FILE_ARGUMENTS(is_patch ? FILE_PATCH : FILE_REPLACE, job_string(&task->job, "path")),
        .after = is_patch ? FILE_NUMBER(json_int64(offset, FILE_ABSENT)) : NULL,
    };
    return file_write(task, &write, on_written);
}

step_fn *const file_write_handler[] = {step_check_limits, step_open_sandbox, step_apply_limits, step_write,
                                       NULL};
