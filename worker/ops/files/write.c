/* file.write. */
#include "common/json/text.h"
#include "worker/ops/steps/file_write.h"
#include "worker/ops/steps/steps.h"

static void on_written(struct task *task, int64_t size)
{
    if (file_succeeded(task))
        task->result.data = json_pack("{sI}", "size", (json_int_t)size);
    task_resume(task);
}

static enum step_result step_write(struct task *task)
{
    const json_t *offset = job_field(&task->job, "offset");
    bool is_patch = offset || json_is_true(job_field(&task->job, "append"));
    const struct file_write write = {
        .file = task->job.document,
        .at = "",
        .member = "path",
        .before = FILE_ARGUMENTS(is_patch ? FILE_PATCH : FILE_REPLACE, file_job_text(task, "path")),
        .after = is_patch ? FILE_NUMBER(json_int64(offset, FILE_ABSENT)) : NULL,
    };
    return file_write(task, &write, on_written);
}

step_fn *const file_write_handler[] = {step_check_limits, step_open_sandbox, step_apply_limits, step_write,
                                       NULL};
