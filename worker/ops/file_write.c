/* file.write, and the `files` of other operations. */
#include "worker/ops/file_write.h"

#include "common/base/alloc.h"
#include "common/protocol/json_text.h"
#include "worker/ops/steps.h"

static void on_answer(void *context, const struct file_answer *answer)
{
    struct task *task = context;
    struct file_work *work = task->file_work;
    struct slice bytes = answer->bytes;
    struct file_facts facts;
    int64_t size = file_take_facts(&bytes, &facts) ? facts.size : work->content.size;
    file_accept(task, answer->number, work->field, work->path);
    content_release(&work->content);
    work->on_written(task, size);
}

static void send_content(struct task *task)
{
    struct file_work *work = task->file_work;
    const struct content *content = &work->content;
    char **size = &work->arguments.items[work->size_at];
    free(*size);
    *size = alloc_string(FILE_NUMBER(content->size));
    const struct file_request request = {
        .arguments = string_list_items(&work->arguments),
        .is_for_bundle = work->is_for_bundle,
        .max_answer = sizeof(struct file_facts),
    };
    content_send(content, task->sandbox, request, on_answer, task);
}

static void on_loaded(struct task *task)
{
    if (file_accept_content(task))
        send_content(task);
    else
        task->file_work->on_written(task, 0);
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

    if (content_load(task, write->file, CONTENT_OF_FILE, write->at, &work->content, on_loaded) ==
        STEP_WAITING)
        return STEP_WAITING;
    if (!file_accept_content(task))
        return STEP_DONE;
    send_content(task);
    return STEP_WAITING;
}

static void on_one_written(struct task *task, UNUSED int64_t size)
{
    task->file_work->written++;
    file_repeat_step(task);
}

enum step_result step_write_files(struct task *task)
{
    size_t index = task->file_work ? task->file_work->written : 0;
    const json_t *file = json_array_get(job_field(&task->job, "files"), index);
    if (!file)
        return STEP_DONE;
    AUTO_FREE char *at = alloc_printf("files.%zu", index);
    const char *path = json_string_value(json_member(file, "path"));
    return file_write(task,
                      &(struct file_write){file, at, "path", .before = FILE_ARGUMENTS(FILE_REPLACE, path)},
                      on_one_written);
}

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
