/* The steps that get a task its sandbox. */
#include "common/json/text.h"
#include "common/loop/descriptors.h"
#include "worker/executor/executor.h"
#include "worker/ops/steps/steps.h"
#include "worker/sandbox/memory_watch.h"

enum {
    GPU_RECHECK_MS = 1000,
    IMAGE_RECHECK_MS = 20,
    MEMORY_RECHECK_MS = 50,
    EVICTION_RECHECK_MS = 5,
    EVICTION_WAIT_MS = 3000,
    DESCRIPTORS_RECHECK_MS = 50,
    DESCRIPTORS_FOR_A_SESSION = 32, /* more than for a job, so that sessions always leave room for jobs */
};

static const enum limit sandbox_wide[] = {LIMIT_MEMORY_MIB, LIMIT_CPUS, LIMIT_PIDS, LIMIT_DISK_MIB};

enum step_result step_check_limits(struct task *task)
{
    limits_within(&task->job.limits, &task->executor->ceilings, &task->result.problem);
    return STEP_DONE;
}

enum step_result step_choose_language(struct task *task)
{
    const char *name = job_string(&task->job, "language");
    if (!name && job_is_in_session(&task->job) && !task->assignment.opens_session) {
        const struct session *session = task_find_session(task);
        if (!session)
            return STEP_DONE;
        name = session->language ? session->language->name : NULL;
    }
    task->language = languages_find(task->executor->services.languages, name ? name : DEFAULT_LANGUAGE,
                                    &task->result.problem);
    if (task->language && !languages_knows_image(task->executor->services.languages, task->language))
        return task_retry_after(task, IMAGE_RECHECK_MS);
    return STEP_DONE;
}

enum step_result step_hold_session(struct task *task)
{
    struct session *session = task_find_session(task);
    if (!session)
        return STEP_DONE;
    const struct sandbox_options *options = &session->allocation->options;
    if (session->task)
        task_fail(task, PROBLEM_INTERNAL, NULL, "the session was given two jobs at once");
    else if (profile_permits(options->profile, &task->job, &task->executor->policy, options->image,
                             &task->result.problem))
        task_hold_session(task, session);
    return STEP_DONE;
}

static void on_sandbox_up(void *context, UNUSED const struct error *failure)
{
    struct task *task = context;
    struct executor *executor = task->executor;
    if (task->session && executor->hooks->session_opened && job_has_trait(&task->job, OP_RUNS_PROGRAM)) {
        AUTO_JSON json_t *description = session_describe(task->session, NULL);
        executor->hooks->session_opened(executor->context, task->session->key, task->session->epoch,
                                        description);
    }
    task_resume(task);
}

static uint64_t gpus_of_sessions(const struct executor *executor)
{
    uint64_t gpus = executor->gpus.leased;
    for (const struct task *task = NULL; (task = tasks_next(executor, task));)
        if (!task->session && task->allocation && task->allocation->holds_gpus)
            gpus &= ~task->allocation->gpus;
    return gpus;
}

/* A job frees its GPUs when it ends. A session may never end, so the wait for its GPUs has a bound. */
static enum step_result await_gpus(struct task *task)
{
    double left_ms = (double)task->executor->settings->placement_wait_ms - task_age_ms(task);
    if (left_ms <= 0 && (task->allocation->gpus & gpus_of_sessions(task->executor))) {
        task_fail(task, PROBLEM_NO_CAPACITY, "sandbox.gpus", "a session holds one of the GPUs");
        return STEP_DONE;
    }
    return task_retry_on(task, task->executor->room_changed,
                         left_ms > 0 ? (int64_t)left_ms + 1 : GPU_RECHECK_MS);
}

/* A job waits, since other jobs soon free descriptors. Sessions may not, so a new one is refused at once. */
static enum step_result await_descriptors(struct task *task, const struct error *shortage)
{
    if (!job_is_in_session(&task->job) &&
        task_age_ms(task) < (double)task->executor->settings->placement_wait_ms)
        return task_retry_after(task, DESCRIPTORS_RECHECK_MS);
    task_fail(task, PROBLEM_NO_CAPACITY, NULL, "%s", shortage->message);
    return STEP_DONE;
}

/* The session was placed here before the shortage was known. */
static enum step_result await_memory(struct task *task)
{
    if (task_age_ms(task) < (double)task->executor->settings->placement_wait_ms)
        return task_retry_on(task, task->executor->room_changed, MEMORY_RECHECK_MS);
    task_fail_for_memory(task, "the worker has too little memory left for a new session");
    return STEP_DONE;
}

static int check_descriptors(const struct job *job, struct error *error)
{
    if (!job_is_in_session(job))
        return executor_check_descriptors(error);
    if (descriptors_check_free(DESCRIPTORS_FOR_A_SESSION, error) < 0)
        return error_wrap(error, "the worker has no room for a session");
    return 0;
}

enum step_result step_open_sandbox(struct task *task)
{
    struct executor *executor = task->executor;
    struct problem *problem = &task->result.problem;
    /* An evicted sandbox takes a moment to free its memory, and until then a program would be refused some.
     */
    if (memory_watch_is_full(executor->memory) && job_has_trait(&task->job, OP_RUNS_PROGRAM) &&
        task_age_ms(task) < EVICTION_WAIT_MS)
        return task_retry_after(task, EVICTION_RECHECK_MS);
    if (job_is_in_session(&task->job) && !task->assignment.opens_session) {
        step_hold_session(task);
        if (task->session)
            sandbox_options_agree(&task->allocation->options, &task->job, &executor->policy, problem);
        return STEP_DONE;
    }

    if (!task->allocation &&
        !(task->allocation = allocation_plan(executor, &task->job, task->language, problem)))
        return STEP_DONE;
    if (job_is_in_session(&task->job) && !task_admit_session(task))
        return await_memory(task);
    struct error shortage;
    if (check_descriptors(&task->job, &shortage) < 0)
        return await_descriptors(task, &shortage);
    if (!allocation_lease_gpus(task->allocation))
        return await_gpus(task);

    if (job_is_in_session(&task->job)) {
        task_hold_session(task,
                          session_new(task->allocation, &task->job, task->language, task->assignment.epoch));
        task->result.session_created = true;
    } else {
        allocation_open(task->allocation,
                        &(struct allocation_use){task->language, true, task_lose_sandbox, task});
        task->sandbox = task->allocation->sandbox;
        task->limits = task->allocation->limits;
    }
    sandbox_await(task->sandbox, on_sandbox_up, task);
    return STEP_WAITING;
}

static bool needs_change(const struct task *task)
{
    for (size_t i = 0; i < LENGTH_OF(sandbox_wide); i++)
        if (task->limits.of[sandbox_wide[i]] != task->allocation->limits.of[sandbox_wide[i]])
            return true;
    return false;
}

/*
 * An earlier job with higher limits may have left more data than the session's defaults allow, and some
 * runtimes cannot resize a disk. If that were a conflict, no ordinary job could run again. So one limit that
 * the job does not name stays as it is. Returns false if there is no such limit.
 */
static bool keep_one_unnamed_limit(struct task *task)
{
    static const enum limit kept[] = {LIMIT_DISK_MIB, LIMIT_MEMORY_MIB};
    for (size_t i = 0; i < LENGTH_OF(kept); i++) {
        int64_t now = task->allocation->limits.of[kept[i]];
        if (task->job.limits.of[kept[i]] == LIMIT_UNSET && task->limits.of[kept[i]] != now) {
            task->limits.of[kept[i]] = now;
            return true;
        }
    }
    return false;
}

static void on_limits_set(void *context, const struct error *failure)
{
    struct task *task = context;
    if (!failure) {
        task->allocation->limits = task->limits;
    } else if (!keep_one_unnamed_limit(task)) {
        task_fail(task, task->session ? PROBLEM_SESSION_CONFLICT : PROBLEM_RUNTIME_FAILURE, "limits",
                  "the sandbox's limits cannot change to these: %s", failure->message);
    } else if (step_apply_limits(task) == STEP_WAITING) {
        return;
    }
    task_resume(task);
}

enum step_result step_apply_limits(struct task *task)
{
    if (!needs_change(task))
        return STEP_DONE;
    sandbox_set_limits(task->sandbox, &task->limits, on_limits_set, task);
    return STEP_WAITING;
}
