/* A task's life: it starts, runs its steps, gives back its session and sandbox, and reports its result. */
#include "worker/executor/task.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/log/job_log.h"
#include "common/protocol/session_key.h"
#include "worker/sandbox/memory_watch.h"

enum {
    BLOCKED_RECHECK_MS = 1000,
};

/* A task with the state that only this file sees. */
struct scheduled_task {
    struct task task;
    TAILQ_ENTRY(scheduled_task) link;
    bool takes_slot, awaits_memory;

    struct step_stack steps;
    bool is_stopped, has_ended;
    task_fn *interrupt;
    struct trigger *retry; /* set while a step waits to be run again */
    const void *awaited;   /* what tasks_wake() must name to end that wait */

    struct trigger *report_due;
    struct session_report report;
    task_fn *child_ended;
};

static struct scheduled_task *own(const struct task *task)
{
    return (struct scheduled_task *)task;
}

static void free_slot(struct task *task)
{
    task->executor->slots_used -= TAKE_AND_LEAVE(own(task)->takes_slot, false);
}

static void set_awaits_memory(struct task *task, bool awaits)
{
    if (TAKE_AND_LEAVE(own(task)->awaits_memory, awaits) == awaits)
        return;
    task->executor->awaiting_memory += awaits ? 1 : -1;
    trigger_soon(task->executor->room_changed);
}

/* The parts come first, since they may use the sandbox. */
static void release_steps(struct task *task)
{
    set_awaits_memory(task, false);
    parts_release(&task->parts);
    step_stack_release(&own(task)->steps);
    own(task)->interrupt = NULL;
    allocation_destroy(TAKE_PTR(task->allocation));
    task->sandbox = NULL;
    trigger_destroy(TAKE_PTR(own(task)->retry));
}

void task_destroy(struct task *task)
{
    TAILQ_REMOVE(&task->executor->tasks, own(task), link);
    free_slot(task);
    trigger_destroy(own(task)->report_due);
    release_steps(task);
    event_writer_close(task->event_writer);
    result_release(&task->result);
    job_release(&task->job);
    free(task);
}

static struct session *session_of(const struct task *task)
{
    if (!job_is_in_session(&task->job))
        return NULL;
    char key[SESSION_KEY_SIZE];
    session_key_of(&task->job, key);
    return map_find(&task->executor->sessions, key);
}

struct session *task_find_session(struct task *task)
{
    struct session *session = session_of(task);
    if (session && session->epoch == task->assignment.epoch)
        return session;

    /*
     * The front end took the session for live, so it has died since. But a concurrent operation can arrive
     * after its session has ended normally, so that gets not_found.
     */
    const enum refusal end = session_end_of_lost(task->executor, task->assignment.epoch);
    const bool may_be_normal = task->assignment.is_concurrent && end == REFUSAL_SESSION_LOST;
    own(task)->report.end = end;
    refusal_apply(may_be_normal ? REFUSAL_NOT_FOUND : end, &task->result);
    return NULL;
}

void task_hold_session(struct task *task, struct session *session)
{
    session->task = task;
    session->lose_task = task_lose_sandbox;
    task->session = session;
    task->allocation = session->allocation;
    task->sandbox = session->allocation->sandbox;
    task->limits = limits_override(&session->limits, &task->job.limits);
}

static struct session *detach_session(struct task *task)
{
    task->session->task = NULL;
    task->allocation = NULL;
    task->sandbox = NULL;
    return TAKE_PTR(task->session);
}

void task_end_session(struct task *task, enum refusal end)
{
    parts_release(&task->parts);
    session_destroy(detach_session(task), end);
    own(task)->report.end = end;
    if (end == REFUSAL_NONE)
        task->result.session_created = false;
}

static void on_report_due(void *context)
{
    struct task *task = context;
    struct executor *executor = task->executor;
    if (task->parent) {
        own(task)->child_ended(task);
        return;
    }

    /* The session is looked up only now, since it may have died after the last step. */
    struct session *session = session_of(task);
    struct session_report *report = &own(task)->report;
    bool is_live = session && session->epoch == task->assignment.epoch;
    AUTO_JSON json_t *description = is_live ? session_describe(session, NULL) : NULL;
    report->description = description;
    if (!is_live && report->end == REFUSAL_NONE &&
        (task->result.session_created || !task->assignment.opens_session))
        report->end = session_end_of_lost(executor, task->assignment.epoch);

    free_slot(task);
    task->result.language = task->language ? task->language->name : NULL;
    log_result(&task->job, &task->result);
    executor->hooks->finished(executor->context, task->assignment.handle, &task->job, &task->result, report);
    task_destroy(task);
}

static void report_soon(struct task *task)
{
    own(task)->interrupt = NULL;
    if (task->event_writer)
        result_add_extra(&task->result, "events",
                         json_integer(event_writer_close(TAKE_PTR(task->event_writer))));
    own(task)->report_due = trigger_new(task->executor->base, on_report_due, task);
    trigger_soon(own(task)->report_due);
}

static void on_drained(void *task)
{
    report_soon(task);
}

static void finish(struct task *task)
{
    own(task)->has_ended = true;
    if (task->sandbox)
        task->result.unenforced |= sandbox_unenforced(task->sandbox);

    /* A job that was only meant to create a session leaves none behind if it fails. */
    if (task_has_problem(task) && task->session && task->result.session_created &&
        job_has_trait(&task->job, OP_STARTS_AFRESH))
        task_end_session(task, REFUSAL_NONE);

    if (task->session) {
        own(task)->report.awaits_delivery = task->session->is_blocked;
        session_finish_job(task->session, &task->job, &task->limits, &task->result);
        detach_session(task);
    } else if (task->assignment.is_concurrent && session_of(task)) {
        session_renew(session_of(task));
    }
    release_steps(task);
    if (!task->cancelled && event_writer_drain(task->event_writer, on_drained, task))
        own(task)->interrupt = report_soon;
    else
        report_soon(task);
}

enum step_result task_call_steps(struct task *task, step_fn *const *steps)
{
    step_stack_push(&own(task)->steps, steps);
    return STEP_DONE;
}

void task_resume(struct task *task)
{
    own(task)->interrupt = NULL;
    /* The session's sandbox is up by now, but a job that only creates the session may still fail. */
    if (task->session && !job_has_trait(&task->job, OP_STARTS_AFRESH))
        session_announce(task->session);

    while (!step_stack_is_empty(&own(task)->steps) && !own(task)->is_stopped && !task_has_problem(task) &&
           task_check_progress(task))
        if (step_stack_take(&own(task)->steps)(task) == STEP_WAITING)
            return;
    finish(task);
}

bool task_check_progress(struct task *task)
{
    if (task->cancelled && !task->result.ran)
        task->result.status = STATUS_CANCELLED;
    return task_may_go_on(task);
}

void task_repeat_step(struct task *task)
{
    step_stack_put_back(&own(task)->steps);
    task_resume(task);
}

void task_stop(struct task *task)
{
    own(task)->is_stopped = true;
}

bool task_has_ended(const struct task *task)
{
    return own(task)->has_ended;
}

void task_set_interrupt(struct task *task, task_fn *interrupt)
{
    own(task)->interrupt = interrupt;
}

void task_cancel(struct task *task)
{
    task->cancelled = true;
    task_wake(task);
    if (own(task)->interrupt)
        TAKE_AND_LEAVE(own(task)->interrupt, NULL)(task);
    else if (task->sandbox)
        sandbox_cancel(task->sandbox);
}

static void on_retry(void *task)
{
    trigger_destroy(TAKE_PTR(own(task)->retry));
    task_repeat_step(task);
}

enum step_result task_retry_on(struct task *task, const void *awaited, int64_t ms)
{
    own(task)->awaited = awaited;
    own(task)->retry = trigger_new(task->executor->base, on_retry, task);
    trigger_after(own(task)->retry, ms);
    return STEP_WAITING;
}

enum step_result task_retry_after(struct task *task, int64_t ms)
{
    return task_retry_on(task, NULL, ms);
}

void task_wake(struct task *task)
{
    if (own(task)->retry)
        trigger_soon(own(task)->retry);
}

void task_give_up_slot(struct task *task)
{
    free_slot(task);
    trigger_soon(task->executor->room_changed);
}

bool task_admit_session(struct task *task)
{
    struct executor *executor = task->executor;
    const bool needs_slot = own(task)->awaits_memory;
    const bool has_slot = !needs_slot || executor->slots_used < (size_t)executor->settings->slots;
    const bool is_admitted = has_slot && !memory_watch_is_short(executor->memory);
    set_awaits_memory(task, !is_admitted);
    if (!is_admitted) {
        free_slot(task);
    } else if (needs_slot) {
        own(task)->takes_slot = true;
        executor->slots_used++;
    }
    return is_admitted;
}

bool task_awaits_memory(const struct task *task)
{
    return own(task)->awaits_memory;
}

void task_fail_for_memory(struct task *task, const char *reason)
{
    task_fail(task, PROBLEM_NO_CAPACITY, NULL, "%s", reason);
    problem_blame_worker_memory(&task->result.problem);
}

struct event_writer *task_new_event_writer(const struct task *task, const char *process)
{
    struct event_writer *writer =
        event_writer_new(&task->executor->events, &task->job, &task->assignment, process);
    if (writer && task->session)
        session_announce(task->session);
    return writer;
}

struct event_writer *task_event_writer(struct task *task)
{
    if (!task->event_writer)
        task->event_writer = task_new_event_writer(task, NULL);
    return task->event_writer;
}

void task_lose_sandbox(void *context, enum sandbox_loss loss, const char *reason)
{
    struct task *task = context;
    bool had_state = task->session && (loss == SANDBOX_DIED || loss == SANDBOX_EVICTED);
    if (loss == SANDBOX_BAD_WORKDIR) {
        task_fail(task, PROBLEM_INVALID_JOB, "sandbox.workdir", "sandbox.workdir cannot be used: %s", reason);
    } else if (loss == SANDBOX_BAD_VOLUME) {
        task_fail(task, PROBLEM_NOT_ALLOWED, "sandbox.volumes", "a volume cannot be mounted: %s", reason);
    } else if (loss == SANDBOX_NO_IMAGE) {
        task_fail(task, PROBLEM_IMAGE_UNAVAILABLE, "sandbox.image", "%s", reason);
    } else if (had_state) {
        task_fail(task, PROBLEM_SESSION_LOST, NULL, "the session's sandbox is gone: %s", reason);
        task_add_detail(task, "may_have_run", json_true());
        if (loss == SANDBOX_EVICTED)
            problem_blame_worker_memory(&task->result.problem);
    } else if (loss == SANDBOX_EVICTED) {
        task_fail_for_memory(task, reason);
    } else {
        task_fail(task, PROBLEM_RUNTIME_FAILURE, NULL, "the sandbox %s: %s",
                  loss == SANDBOX_DIED ? "died" : "could not be started", reason);
    }
    const struct log_subject subject = log_subject_of(&task->job);
    if (!problem_is_rejection(&task->result.problem))
        log_about(LOG_LEVEL_WARNING, &subject, "%s", task->result.problem.message);
    if (task->session)
        task_end_session(task, had_state ? session_note_loss(task->session, loss) : REFUSAL_NONE);
    finish(task);
}

static struct task *task_new(struct executor *executor, struct job *job)
{
    struct scheduled_task *made = NEW(struct scheduled_task);
    made->task.executor = executor;
    made->task.job = TAKE_AND_LEAVE(*job, (struct job){0});
    made->task.started_at_ms = clock_monotonic_ms();
    TAILQ_INSERT_TAIL(&executor->tasks, made, link);
    return &made->task;
}

struct task *task_new_child(struct task *parent, struct job *job, task_fn *ended)
{
    struct task *task = task_new(parent->executor, job);
    task->parent = parent;
    own(task)->child_ended = ended;
    return task;
}

/* A job that needs its session's sandbox first waits until the session is not blocked. */
static enum step_result step_call_handler(struct task *task)
{
    const struct session *session = own(task)->takes_slot ? session_of(task) : NULL;
    if (session && session->is_blocked)
        return task_retry_on(task, task->executor->session_unblocked, BLOCKED_RECHECK_MS);
    return task_call_steps(task, task->executor->handlers[task->job.op->id]);
}

struct task *task_start(struct executor *executor, struct job *job, const struct assignment *assignment)
{
    static step_fn *const first_steps[] = {step_call_handler, NULL};
    struct task *task = task_new(executor, job);
    task->assignment = *assignment;
    task->result = (struct result){
        .worker = executor->settings->id,
        .attempt = assignment->attempt,
        .queue_ms = assignment->queue_ms,
        .unenforced = runtime_unenforced(executor->services.runtime),
    };
    own(task)->takes_slot = !job_has_trait(&task->job, OP_CONTROL);
    executor->slots_used += own(task)->takes_slot;
    if (assignment->problem)
        task->result.problem = TAKE_AND_LEAVE(*assignment->problem, (struct problem){0});
    else
        task_call_steps(task, first_steps);

    /* A new lease means that the front end has given up any earlier session of this name. */
    struct session *earlier = assignment->opens_session ? session_of(task) : NULL;
    if (earlier)
        session_drop(earlier, REFUSAL_NONE);

    task_resume(task);
    return task;
}

struct task *tasks_next(const struct executor *executor, const struct task *task)
{
    return (struct task *)(task ? TAILQ_NEXT(own(task), link) : TAILQ_FIRST(&executor->tasks));
}

void tasks_wake(struct executor *executor, const void *awaited)
{
    for (struct task *task = NULL; (task = tasks_next(executor, task));)
        if (own(task)->awaited == awaited)
            task_wake(task);
}
