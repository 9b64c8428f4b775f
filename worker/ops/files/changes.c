/* The file operations that make one change and have nothing to tell, and file.resolve. */
#include "common/json/text.h"
#include "worker/ops/files/places.h"
#include "worker/ops/steps/file_work.h"
#include "worker/ops/steps/steps.h"

static void on_changed(void *context, const struct file_answer *answer)
{
    struct task *task = context;
    if (file_accept(task, answer->number, "path", file_job_text(task, "path")))
        task->result.data = json_object();
    task_resume(task);
}

/* The arguments after the path end at the first that is NULL. */
static enum step_result change(struct task *task, const char *verb, const char *a, const char *b,
                               const char *c)
{
    const struct file_request request = {.arguments =
                                             FILE_ARGUMENTS(verb, file_job_text(task, "path"), a, b, c)};
    sandbox_file_request(task->sandbox, &request, on_changed, task);
    return STEP_WAITING;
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
    return change(task, FILE_LINK, file_job_text(task, "target"), NULL, NULL);
}

static enum step_result step_move(struct task *task)
{
    return change(task, FILE_MOVE, file_job_text(task, "to"), NULL, NULL);
}

static enum step_result step_resolve(struct task *task)
{
    CLEANUP(file_places_release) struct file_places places = file_places_of(task->allocation);
    AUTO_FREE char *path = file_places_resolve(&places, file_job_text(task, "path"));
    task->result.data = json_pack("{so}", "path", json_from_bytes(slice_of(path)));
    return STEP_DONE;
}

step_fn *const file_mkdir_handler[] = {step_open_sandbox, step_mkdir, NULL};
step_fn *const file_chmod_handler[] = {step_open_sandbox, step_chmod, NULL};
step_fn *const file_remove_handler[] = {step_open_sandbox, step_remove, NULL};
step_fn *const file_link_handler[] = {step_open_sandbox, step_link, NULL};
step_fn *const file_move_handler[] = {step_open_sandbox, step_move, NULL};
step_fn *const file_resolve_handler[] = {step_open_sandbox, step_resolve, NULL};
