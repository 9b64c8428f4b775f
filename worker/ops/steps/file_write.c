#include "worker/ops/steps/file_write.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "worker/ops/steps/steps.h"

static void on_answer(void *context, const struct file_answer *answer)
{
    struct task *task = context;
    struct file_work *work = file_work_of(task);
    struct slice bytes = answer->bytes;
    struct file_facts facts;
    int64_t size = file_take_facts(&bytes, &facts) ? facts.size : work->content.size;
    file_accept(task, answer->number, work->field, work->path);
    content_release(&work->content);
    work->on_written(task, size);
}

static void send_content(struct task *task)
{
    struct file_work *work = file_work_of(task);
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
        file_work_of(task)->on_written(task, 0);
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
    const char *path = json_string_value(json_member(file, "path"));
    return file_write(task,
                      &(struct file_write){file, at, "path", .before = FILE_ARGUMENTS(FILE_REPLACE, path)},
                      on_one_written);
}
