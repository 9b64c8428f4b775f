#include "worker/ops/judge/arena.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "worker/ops/judge/trial.h"
#include "worker/ops/steps/file_work.h"
#include "worker/ops/steps/steps.h"

#define SPARE_WORKDIR "/sandq-case" /* in place of one on a volume */

enum {
    PATHS_SHARE = 2, /* an archive may be this many times the disk, for its paths */
};

static struct arena *arena_of(const struct task *task)
{
    return &trial_of(task)->arena;
}

void arena_release(struct arena *arena)
{
    sandbox_destroy(arena->sandbox);
    content_release(&arena->archive);
}

static bool is_on_volume(const struct task *task, const char *path)
{
    struct environment environment = task->allocation->environment;
    environment.workdir = path;
    AUTO_FREE char *on_host = environment_host_workdir(&environment, &task->executor->policy);
    return on_host;
}

const char *arena_workdir(const struct task *task)
{
    const char *usual = task->allocation->environment.workdir;
    return is_on_volume(task, usual) ? SPARE_WORKDIR : usual;
}

static bool has_writable_root(const struct task *task)
{
    return json_is_false(json_member(task->allocation->environment.fields, "read_only_rootfs"));
}

/* A session outlives this. */
static void on_lost(void *context, enum sandbox_loss loss, const char *reason)
{
    struct task *task = context;
    problem_set(&task->result.problem, PROBLEM_RUNTIME_FAILURE, NULL, "the sandbox of the cases %s: %s",
                loss == SANDBOX_DIED ? "died" : "could not be started", reason);
    task_resume(task);
}

static enum step_result step_replace_sandbox(struct task *task)
{
    struct arena *arena = arena_of(task);
    struct allocation twin = *task->allocation; /* it borrows all but the sandbox */
    twin.limits = task->limits;
    twin.environment.workdir = arena_workdir(task);
    sandbox_destroy(arena->sandbox);
    allocation_open(&twin, &(struct allocation_use){task->language, true, on_lost, task});
    task->sandbox = arena->sandbox = twin.sandbox;

    AUTO_FREE char *folders = alloc_string(sandbox_path_prefix(task->allocation->sandbox));
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":")) && *folder;)
        sandbox_add_to_path(arena->sandbox, folder);
    return STEP_DONE;
}

static void on_moved(void *context, const struct file_answer *answer)
{
    struct task *task = context;
    if (task->result.problem.code == PROBLEM_NONE)
        file_accept(task, answer->number, "cases", "the files that each case starts with");
    task_resume(task);
}

/* Sparse files and hard links take more room here than on the disk. */
static bool add_to_archive(void *context, struct slice bytes)
{
    struct task *task = context;
    struct content *archive = &arena_of(task)->archive;
    if (archive->size / PATHS_SHARE > task->limits.of[LIMIT_DISK_MIB] << 20)
        return problem_set(&task->result.problem, PROBLEM_NO_SPACE, "cases",
                           "the files that each case starts with do not fit in limits.disk_mib");
    return content_grow(task, archive, bytes);
}

static enum step_result pack(struct task *task, const char *path)
{
    content_release(&arena_of(task)->archive);
    const struct file_request request = {
        .arguments = FILE_ARGUMENTS(FILE_PACK, path),
        .moved_bytes = task->limits.of[LIMIT_DISK_MIB] << 20,
        .overflow = add_to_archive,
    };
    sandbox_file_request(task->sandbox, &request, on_moved, task);
    return STEP_WAITING;
}

static enum step_result step_pack_home(struct task *task)
{
    return pack(task, SANDBOX_HOME);
}

static enum step_result step_pack_places(struct task *task)
{
    return json_array_size(job_field(&task->job, "cases")) > 1 ? pack(task, "") : STEP_DONE;
}

static enum step_result unpack(struct task *task, bool wipes, file_answered_fn *answered)
{
    const struct content *archive = &arena_of(task)->archive;
    content_send(archive, task->sandbox,
                 (struct file_request){
                     .arguments = FILE_ARGUMENTS(FILE_UNPACK, FILE_NUMBER(archive->size), FILE_FLAG(wipes))},
                 answered, task);
    return STEP_WAITING;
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

enum step_result step_open_arena(struct task *task)
{
    static step_fn *const in_place[] = {step_pack_places, NULL};
    static step_fn *const elsewhere[] = {
        step_pack_home,   step_replace_sandbox, step_unpack, step_rewind_files,
        step_write_files, step_pack_places,     NULL};
    const char *const wiped[] = {FILE_PLACES, arena_workdir(task)};
    for (size_t i = 0; i < LENGTH_OF(wiped); i++)
        if (is_on_volume(task, wiped[i]))
            problem_set(&task->result.problem, PROBLEM_INVALID_JOB, "cases",
                        "each case gets a fresh %s, so that cannot be on a volume", wiped[i]);
    bool must_move = task->session || is_on_volume(task, task->allocation->environment.workdir);
    return task_call_steps(task, must_move ? elsewhere : in_place);
}

static void on_wiped(void *context, const struct file_answer *answer)
{
    static step_fn *const anew[] = {step_replace_sandbox, step_unpack, NULL};
    if (answer->number != 0)
        task_call_steps(context, anew);
    task_resume(context);
}

enum step_result step_renew_arena(struct task *task)
{
    /* There the job's files can be outside the archive's places. */
    static step_fn *const with_new_root[] = {step_replace_sandbox, step_unpack, step_rewind_files,
                                             step_write_files, NULL};
    if (!TAKE_AND_LEAVE(arena_of(task)->is_used, true))
        return STEP_DONE;
    return has_writable_root(task) ? task_call_steps(task, with_new_root) : unpack(task, true, on_wiped);
}
