/* The steps that get a task its sandbox. */
#include "common/protocol/json_text.h"
#include "worker/ops/steps.h"

static const enum limit sandbox_wide[] = {LIMIT_MEMORY_MIB, LIMIT_CPUS, LIMIT_PIDS, LIMIT_DISK_MIB};

enum step_result step_check_limits(struct task *task)
{
    limits_within(&task->job.limits, &task->executor->ceilings, &task->result.problem);
    return STEP_DONE;
}

enum step_result step_choose_language(struct task *task)
{
    const char *name = json_string_value(job_field(&task->job, "language"));
    if (!name && job_is_in_session(&task->job) && !task->ticket.opens_session) {
        const struct session *session = task_find_session(task);
        if (!session)
            return STEP_DONE;
        name = session->language ? session->language->name : NULL;
    }
    task->language =
        languages_find(&task->executor->languages, name ? name : DEFAULT_LANGUAGE, &task->result.problem);
    return STEP_DONE;
}

static void hold(struct task *task, struct session *session)
{
    session->task = task;
    task->session = session;
    task->sandbox = session->sandbox;
    task->limits = limits_override(&session->limits, &task->job.limits);
}

enum step_result step_hold_session(struct task *task)
{
    struct session *session = task_find_session(task);
    if (session && session->task)
        problem_set(&task->result.problem, PROBLEM_INTERNAL, NULL, "the session was given two jobs at once");
    else if (session)
        hold(task, session);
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

static void on_own_sandbox_lost(void *context, enum sandbox_loss loss, const char *reason)
{
    task_lose_sandbox(context, loss, reason);
}

enum step_result step_open_sandbox(struct task *task)
{
    struct executor *executor = task->executor;
    if (!job_is_in_session(&task->job)) {
        task->own_environment = environment_of(&task->job);
        task->limits = limits_override(&executor->default_limits, &task->job.limits);
        struct sandbox_spec spec = {.limits = task->limits, .workdir = task->own_environment.workdir};
        task->sandbox = sandbox_new(executor->runtime, &spec, on_own_sandbox_lost, task);
    } else if (task->ticket.opens_session) {
        hold(task, session_new(executor, &task->job, task->ticket.epoch));
        task->session->language = task->language;
        task->result.session_created = true;
    } else {
        step_hold_session(task);
        if (task->session)
            environment_agrees(&task->session->environment, &task->job, &task->result.problem);
        return STEP_DONE;
    }
    sandbox_await(task->sandbox, on_sandbox_up, task);
    return STEP_WAITING;
}

static bool needs_change(const struct task *task)
{
    for (size_t i = 0; i < LENGTH_OF(sandbox_wide); i++)
        if (task->limits.of[sandbox_wide[i]] != task->session->sandbox_limits.of[sandbox_wide[i]])
            return true;
    return false;
}

/*
 * An earlier job with more room may have left more than the session's defaults allow. Were that a conflict,
 * no ordinary job could ever clear it up. Returns whether anything changed.
 */
static bool keep_room_that_is_in_use(struct task *task)
{
    static const enum limit kept[] = {LIMIT_MEMORY_MIB, LIMIT_DISK_MIB};
    bool changed = false;
    for (size_t i = 0; i < LENGTH_OF(kept); i++) {
        int64_t now = task->session->sandbox_limits.of[kept[i]];
        if (task->job.limits.of[kept[i]] == LIMIT_UNSET && task->limits.of[kept[i]] < now) {
            task->limits.of[kept[i]] = now;
            changed = true;
        }
    }
    return changed;
}

static void on_limits_set(void *context, const struct error *failure)
{
    struct task *task = context;
    if (!failure) {
        task->session->sandbox_limits = task->limits;
    } else if (!keep_room_that_is_in_use(task)) {
        problem_set(&task->result.problem, PROBLEM_SESSION_CONFLICT, "limits",
                    "the session's limits cannot change to these: %s", failure->message);
    } else if (step_apply_limits(task) == STEP_WAITING) {
        return;
    }
    task_resume(task);
}

enum step_result step_apply_limits(struct task *task)
{
    if (!task->session || !needs_change(task))
        return STEP_DONE;
    sandbox_set_limits(task->sandbox, &task->limits, on_limits_set, task);
    return STEP_WAITING;
}
