/* The session.* operations on one session. */
#include "worker/ops/steps/steps.h"

static enum step_result step_choose_named_language(struct task *task)
{
    return job_field(&task->job, "language") ? step_choose_language(task) : STEP_DONE;
}

/* A session that already existed has state, which the job's files must not overwrite. */
static enum step_result step_write_first_files(struct task *task)
{
    return task->result.session_created ? step_write_files(task) : STEP_DONE;
}

static enum step_result step_set_defaults(struct task *task)
{
    struct session *session = task->session;
    session->limits = limits_override(&session->limits, &task->job.limits);
    if (task->language)
        session->language = task->language;
    session_read_ttl(session, &task->job);
    session_renew(session);

    task->result.data = session_describe(session, task);
    json_object_set_new(task->result.data, "created", json_boolean(task->result.session_created));
    return STEP_DONE;
}

static enum step_result step_describe(struct task *task)
{
    const struct session *session = task_find_session(task);
    if (session) {
        sandbox_measure_cpu(session->allocation->sandbox);
        task->result.data = session_describe(session, task);
    }
    return STEP_DONE;
}

static enum step_result step_renew(struct task *task)
{
    struct session *session = task_find_session(task);
    if (session) {
        session_read_ttl(session, &task->job);
        session_renew(session);
    }
    return STEP_DONE;
}

static enum step_result step_destroy(struct task *task)
{
    step_hold_session(task);
    if (task->session)
        task_end_session(task, REFUSAL_SESSION_CLOSED);
    if (task->result.problem.code == PROBLEM_SESSION_LOST) {
        problem_release(&task->result.problem);
        refusal_apply(REFUSAL_ALREADY_GONE, &task->result);
    }
    return STEP_DONE;
}

step_fn *const session_create_handler[] = {
    step_check_limits,
    step_choose_named_language,
    step_open_sandbox,
    step_apply_limits,
    step_write_first_files,
    step_set_defaults,
    NULL,
};

step_fn *const session_get_handler[] = {step_describe, NULL};
step_fn *const session_renew_handler[] = {step_renew, step_describe, NULL};
step_fn *const session_destroy_handler[] = {step_destroy, NULL};

/* The front end has cancelled the session's earlier jobs before this starts. */
step_fn *const session_kill_handler[] = {step_destroy, NULL};
