#include "worker/ops/judge/case_sandbox.h"

#include "common/alloc/alloc.h"
#include "worker/ops/steps/file_work.h"
#include "worker/ops/steps/steps.h"

#define SPARE_WORKDIR "/sandq-case" /* in place of one on a volume */

enum {
    PATHS_SHARE = 2, /* an archive may be this many times the disk, for its paths */
};

/* A part of the task. */
struct case_sandbox {
    struct sandbox *sandbox; /* NULL while cases run in the task's own; else `task->sandbox` is this */
    struct content archive;
    bool is_used;
};

static void release(void *part)
{
    struct case_sandbox *cases = part;
    sandbox_destroy(cases->sandbox);
    content_release(&cases->archive);
}

DEFINE_TASK_PART(case_sandbox_of, struct case_sandbox, release)

static bool is_on_volume(const struct task *task, const char *path)
{
    AUTO_FREE char *on_host = sandbox_options_host_path(&task->allocation->options, path);
    return on_host;
}

const char *case_workdir(const struct task *task)
{
    const char *usual = task->allocation->options.workdir;
    return is_on_volume(task, usual) ? SPARE_WORKDIR : usual;
}

/* Losing this sandbox ends only the job, and not its session. */
static void on_lost(void *context, enum sandbox_loss loss, const char *reason)
{
    struct task *task = context;
    if (loss == SANDBOX_EVICTED)
        task_fail_for_memory(task, reason);
    else
        task_fail(task, PROBLEM_RUNTIME_FAILURE, NULL, "the sandbox of the cases %s: %s",
                  loss == SANDBOX_DIED ? "died" : "could not be started", reason);
    task_resume(task);
}

static enum step_result step_replace_sandbox(struct task *task)
{
    struct case_sandbox *cases = case_sandbox_of(task);
    struct allocation copy = *task->allocation; /* the copy borrows all but the sandbox */
    copy.limits = task->limits;
    copy.options.workdir = case_workdir(task);
    sandbox_destroy(cases->sandbox);
    allocation_open(&copy, &(struct allocation_use){task->language, true, on_lost, task});
    task->sandbox = cases->sandbox = copy.sandbox;

    AUTO_FREE char *folders = alloc_string(sandbox_path_prefix(task->allocation->sandbox));
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":")) && *folder;)
        sandbox_add_to_path(cases->sandbox, folder);
    return STEP_DONE;
}

static void on_moved(void *context, const struct file_answer *answer)
{
    struct task *task = context;
    if (!task_has_problem(task))
        file_check_errno(task, answer->number, "cases", "the files that each case starts with");
    task_resume(task);
}

/* Sparse files and hard links take more room in the archive than on the disk, so it needs its own bound. */
static bool add_to_archive(void *context, struct slice bytes)
{
    struct task *task = context;
    struct content *archive = &case_sandbox_of(task)->archive;
    if (archive->size / PATHS_SHARE > task->limits.of[LIMIT_DISK_MIB] << 20)
        return task_fail(task, PROBLEM_NO_SPACE, "cases",
                         "the files that each case starts with do not fit in limits.disk_mib");
    return content_grow(task, archive, bytes);
}

static enum step_result pack(struct task *task, const char *path)
{
    content_release(&case_sandbox_of(task)->archive);
    const struct file_request request = {
        .arguments = FILE_ARGUMENTS(FILE_PACK, path),
        .moved_bytes = task->limits.of[LIMIT_DISK_MIB] << 20,
        .overflow = add_to_archive,
    };
    return task_request_file(task, &request, on_moved);
}

static enum step_result step_pack_home(struct task *task)
{
    return pack(task, SANDBOX_HOME);
}

static enum step_result step_pack_files(struct task *task)
{
    return json_array_size(job_field(&task->job, "cases")) > 1 ? pack(task, "") : STEP_DONE;
}

static enum step_result unpack(struct task *task, bool wipes, file_answered_fn *answered)
{
    const struct content *archive = &case_sandbox_of(task)->archive;
    const struct file_request request = {
        .arguments = FILE_ARGUMENTS(FILE_UNPACK, FILE_NUMBER(archive->size), FILE_FLAG(wipes))};
    return content_send(archive, task, request, answered);
}

static enum step_result step_unpack(struct task *task)
{
    return unpack(task, false, on_moved);
}

static enum step_result step_rewind_files(struct task *task)
{
    file_work_of(task)->written = 0;
    return STEP_DONE;
}

enum step_result step_open_case_sandbox(struct task *task)
{
    static step_fn *const in_place[] = {step_pack_files, NULL};
    static step_fn *const elsewhere[] = {
        step_pack_home,   step_replace_sandbox, step_unpack, step_rewind_files,
        step_write_files, step_pack_files,      NULL};
    const char *const wiped[] = {FILE_WRITABLE_FOLDERS, case_workdir(task)};
    for (size_t i = 0; i < LENGTH_OF(wiped); i++)
        if (is_on_volume(task, wiped[i]))
            task_fail(task, PROBLEM_INVALID_JOB, "cases",
                      "each case gets a fresh %s, so that cannot be on a volume", wiped[i]);
    bool must_move = task->session || is_on_volume(task, task->allocation->options.workdir);
    return task_call_steps(task, must_move ? elsewhere : in_place);
}

static void on_wiped(void *context, const struct file_answer *answer)
{
    static step_fn *const anew[] = {step_replace_sandbox, step_unpack, NULL};
    if (answer->number != 0)
        task_call_steps(context, anew);
    task_resume(context);
}

enum step_result step_renew_case_sandbox(struct task *task)
{
    /* With a writable root, the job's files can be outside the folders that the archive has. */
    static step_fn *const with_new_root[] = {step_replace_sandbox, step_unpack, step_rewind_files,
                                             step_write_files, NULL};
    if (!TAKE_AND_LEAVE(case_sandbox_of(task)->is_used, true))
        return STEP_DONE;
    return task->allocation->options.has_writable_root ? task_call_steps(task, with_new_root)
                                                       : unpack(task, true, on_wiped);
}
