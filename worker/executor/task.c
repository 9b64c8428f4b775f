#include "worker/executor/task.h"

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/log/job_log.h"
#include "common/protocol/session_key.h"
#include "worker/ops/content.h"
#include "worker/ops/file_work.h"

#define AS_TABLE_ROW(symbol, name, traits) symbol##_handler,
static step_fn *const *const handlers[OP_COUNT] = {EACH_OP(AS_TABLE_ROW)};

enum {
    SETTLING_RECHECK_MS = 1000,
};

void *task_set_step_state(struct task *task, void *state, void (*release)(void *state))
{
    if (task->step_state)
        task->release_step_state(TAKE_PTR(task->step_state));
    task->release_step_state = release;
    return task->step_state = state;
}

static void release_steps(struct task *task)
{
    content_abandon(task);
    task_set_step_state(task, NULL, NULL);
    task->interrupt = NULL;
    task->write_stdin = NULL;
    file_work_destroy(TAKE_PTR(task->file_work));
    enclosure_destroy(TAKE_PTR(task->enclosure));
    task->sandbox = NULL;
    trigger_destroy(TAKE_PTR(task->again));
}

void task_destroy(struct task *task)
{
    TAILQ_REMOVE(&task->executor->tasks, task, link);
    if (task->takes_slot)
        task->executor->slots_used--;
    trigger_destroy(task->report);
    release_steps(task);
    events_close(task->feed);
    json_decref(task->description);
    result_release(&task->result);
    job_release(&task->job);
    free(task);
}

static struct session *session_of(const struct task *task)
{
    char key[SESSION_KEY_SIZE];
    session_key_of(&task->job, key);
    return job_is_in_session(&task->job) ? map_find(&task->executor->sessions, key) : NULL;
}

struct session *task_find_session(struct task *task)
{
    struct session *session = session_of(task);
    if (session && session->epoch == task->ticket.epoch)
        return session;

    /* The front end takes the session for live, so it has died since. One beside the queue may just be late.
     */
    task->session_end = VERDICT_SESSION_LOST;
    verdict_apply(task->ticket.is_aside ? VERDICT_NOT_FOUND : VERDICT_SESSION_LOST, &task->result);
    return NULL;
}

static struct session *let_go_of_session(struct task *task)
{
    task->session->task = NULL;
    task->enclosure = NULL;
    task->sandbox = NULL;
    return TAKE_PTR(task->session);
}

void task_end_session(struct task *task, enum verdict end)
{
    task_set_step_state(task, NULL, NULL);
    session_destroy(let_go_of_session(task), end);
    task->session_end = end;
    if (end == VERDICT_NONE)
        task->result.session_created = false;
}

static void on_report(void *context)
{
    struct task *task = context;
    struct executor *executor = task->executor;
    if (task->master) {
        task->helper_ended(task);
        return;
    }

    /* Looked at now, since an idle session may have died after the last step. */
    struct session *session = session_of(task);
    if (session && session->epoch == task->ticket.epoch)
        task->description = session_describe(session, NULL);
    else if (task->session_end == VERDICT_NONE &&
             (task->result.session_created || !task->ticket.opens_session))
        task->session_end = VERDICT_SESSION_LOST;

    if (TAKE_AND_LEAVE(task->takes_slot, false))
        executor->slots_used--;
    struct session_report report = {task->description, task->session_end, task->awaits_delivery};
    task->result.language = task->language ? task->language->name : NULL;
    log_result(&task->job, &task->result);
    executor->hooks->finished(executor->context, task->ticket.handle, &task->job, &task->result, &report);
    task_destroy(task);
}

static void report_soon(void *context)
{
    struct task *task = context;
    task->interrupt = NULL;
    if (task->feed)
        result_add_extra(&task->result, "events", json_integer(events_close(TAKE_PTR(task->feed))));
    task->report = trigger_new(task->executor->base, on_report, task);
    trigger_soon(task->report);
}

static void stop_draining(struct task *task)
{
    report_soon(task);
}

static void finish(struct task *task)
{
    if (task->sandbox)
        task->result.unenforced |= sandbox_unenforced(task->sandbox);

    /* A session.create that is refused leaves nothing behind. */
    bool failed = task->result.problem.code != PROBLEM_NONE;
    if (failed && task->session && task->result.session_created &&
        job_has_trait(&task->job, OP_STARTS_AFRESH))
        task_end_session(task, VERDICT_NONE);
    if (task->session) {
        if (task->result.ran && task->job.limits.of[LIMIT_DISK_MIB] == LIMIT_UNSET)
            task->session->keeps_disk =
                task->limits.of[LIMIT_DISK_MIB] != task->session->limits.of[LIMIT_DISK_MIB];
        if (task->result.compile)
            usage_add(&task->session->usage, &task->result.compile->usage);
        if (task->result.ran)
            usage_add(&task->session->usage, &task->result.usage);
        events_session_created(task->session);
        session_renew(task->session);
        task->awaits_delivery = task->session->is_unsettled;
        let_go_of_session(task);
    } else if (task->ticket.is_aside && session_of(task)) {
        session_renew(session_of(task));
    }
    release_steps(task);
    if (!task->cancelled && events_drain(task->feed, report_soon, task))
        task->interrupt = stop_draining;
    else
        report_soon(task);
}

enum step_result task_call_steps(struct task *task, step_fn *const *steps)
{
    task->later_steps = TAKE_AND_LEAVE(task->next_step, steps);
    return STEP_DONE;
}

static bool has_next_step(struct task *task)
{
    if (!*task->next_step && task->later_steps)
        task->next_step = TAKE_PTR(task->later_steps);
    return *task->next_step;
}

void task_resume(struct task *task)
{
    task->interrupt = NULL;
    task->write_stdin = NULL;
    /* Its sandbox is up by now, but a session.create may yet be refused. */
    if (task->session && !job_has_trait(&task->job, OP_STARTS_AFRESH))
        events_session_created(task->session);
    while (has_next_step(task) && !task->stopped && task->result.problem.code == PROBLEM_NONE) {
        if (task->cancelled) {
            if (!task->result.ran)
                task->result.status = STATUS_CANCELLED;
            break;
        }
        if ((*task->next_step++)(task) == STEP_WAITING)
            return;
    }
    finish(task);
}

static void on_again(void *context)
{
    struct task *task = context;
    trigger_destroy(TAKE_PTR(task->again));
    task->next_step--;
    task_resume(task);
}

enum step_result task_retry_after(struct task *task, int64_t ms)
{
    task->again = trigger_new(task->executor->base, on_again, task);
    trigger_after(task->again, ms);
    return STEP_WAITING;
}

void task_wake(struct task *task)
{
    if (task->again)
        trigger_soon(task->again);
}

void task_give_up_slot(struct task *task)
{
    task->executor->slots_used -= TAKE_AND_LEAVE(task->takes_slot, false);
    trigger_soon(task->executor->room_freed);
}

static void explain_loss(struct problem *problem, enum sandbox_loss loss, bool had_state, const char *reason)
{
    if (loss == SANDBOX_BAD_WORKDIR) {
        problem_set(problem, PROBLEM_INVALID_JOB, "sandbox.workdir", "sandbox.workdir cannot be used: %s",
                    reason);
    } else if (loss == SANDBOX_BAD_VOLUME) {
        problem_set(problem, PROBLEM_NOT_ALLOWED, "sandbox.volumes", "a volume cannot be mounted: %s",
                    reason);
    } else if (loss == SANDBOX_NO_IMAGE) {
        problem_set(problem, PROBLEM_IMAGE_UNAVAILABLE, "sandbox.image", "%s", reason);
    } else if (had_state) {
        problem_set(problem, PROBLEM_SESSION_LOST, NULL, "the session's sandbox is gone: %s", reason);
        problem_add_detail(problem, "may_have_run", json_true());
    } else {
        problem_set(problem, PROBLEM_RUNTIME_FAILURE, NULL, "the sandbox %s: %s",
                    loss == SANDBOX_DIED ? "died" : "could not be started", reason);
    }
}

void task_lose_sandbox(struct task *task, enum sandbox_loss loss, const char *reason)
{
    struct problem *problem = &task->result.problem;
    bool had_state = task->session && loss == SANDBOX_DIED;
    explain_loss(problem, loss, had_state, reason);
    const struct log_subject subject = log_subject_of(&task->job);
    if (!problem_is_rejection(problem))
        log_about(LOG_LEVEL_WARNING, &subject, "%s", problem->message);
    if (task->session)
        task_end_session(task, had_state ? VERDICT_SESSION_LOST : VERDICT_NONE);
    finish(task);
}

/* Comes before the steps of a job that needs its session's sandbox. */
static enum step_result step_await_settling(struct task *task)
{
    const struct session *session = session_of(task);
    task->awaits_settling = session && session->is_unsettled;
    if (task->awaits_settling)
        return task_retry_after(task, SETTLING_RECHECK_MS);
    task->next_step = handlers[task->job.op->id];
    return STEP_DONE;
}

static step_fn *const *first_steps(const struct task *task)
{
    static step_fn *const none[] = {NULL}, *const in_session[] = {step_await_settling, NULL};
    if (task->ticket.refusal)
        return none;
    return job_is_in_session(&task->job) && task->takes_slot ? in_session : handlers[task->job.op->id];
}

struct task *executor_start(struct executor *executor, struct job *job, const struct ticket *ticket)
{
    struct task *task = NEW(struct task);
    task->executor = executor;
    task->job = TAKE_AND_LEAVE(*job, (struct job){0});
    task->ticket = *ticket;
    task->started_at_ms = clock_monotonic_ms();
    task->takes_slot = !job_has_trait(&task->job, OP_CONTROL);
    task->next_step = first_steps(task);
    task->result = (struct result){
        .worker = executor->settings->id,
        .attempt = ticket->attempt,
        .queue_ms = ticket->queue_ms,
        .unenforced = runtime_unenforced(executor->runtime),
    };
    if (ticket->refusal)
        task->result.problem = TAKE_AND_LEAVE(*ticket->refusal, (struct problem){0});
    executor->slots_used += task->takes_slot;
    TAILQ_INSERT_TAIL(&executor->tasks, task, link);

    /* A new lease means that the front end has written off whatever had this name before. */
    struct session *earlier = ticket->opens_session ? session_of(task) : NULL;
    if (earlier)
        session_drop(earlier, VERDICT_NONE);

    task_resume(task);
    return task;
}

struct task *task_new_helper(struct task *master, struct job *job, void (*ended)(struct task *helper))
{
    struct task *task = NEW(struct task);
    task->executor = master->executor;
    task->job = TAKE_AND_LEAVE(*job, (struct job){0});
    task->started_at_ms = clock_monotonic_ms();
    task->master = master;
    task->helper_ended = ended;
    TAILQ_INSERT_TAIL(&task->executor->tasks, task, link);
    return task;
}

void executor_cancel(struct task *task)
{
    task->cancelled = true;
    task_wake(task);
    if (task->interrupt)
        TAKE_AND_LEAVE(task->interrupt, NULL)(task);
    else if (task->sandbox)
        sandbox_cancel(task->sandbox);
}
