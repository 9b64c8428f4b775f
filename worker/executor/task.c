#include "worker/executor/task.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/json/text.h"
#include "common/log/job_log.h"
#include "common/protocol/session_key.h"
#include "worker/executor/step_stack.h"

enum {
    SETTLING_RECHECK_MS = 1000,
};

/* A task with the state that only the executor sees. */
struct scheduled_task {
    struct task task;
    TAILQ_ENTRY(scheduled_task) link;
    bool takes_slot;

    struct step_stack steps;
    bool stopped;
    void (*interrupt)(struct task *task);
    struct trigger *retry; /* set while a step waits to be run again */
    enum task_wakeup wakeup;

    struct trigger *report; /* set once the steps have ended */
    enum refusal session_end;
    bool awaits_delivery;
    void (*child_ended)(struct task *child);
};

static struct scheduled_task *scheduled(const struct task *task)
{
    return (struct scheduled_task *)task;
}

static void release_steps(struct task *task)
{
    parts_release(&task->parts);
    step_stack_release(&scheduled(task)->steps);
    scheduled(task)->interrupt = NULL;
    allocation_destroy(TAKE_PTR(task->allocation));
    task->sandbox = NULL;
    trigger_destroy(TAKE_PTR(scheduled(task)->retry));
}

void task_destroy(struct task *task)
{
    TAILQ_REMOVE(&task->executor->tasks, scheduled(task), link);
    if (scheduled(task)->takes_slot)
        task->executor->slots_used--;
    trigger_destroy(scheduled(task)->report);
    release_steps(task);
    events_close(task->feed);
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
    if (session && session->epoch == task->assignment.epoch)
        return session;

    /* The front end takes the session for live, so it has died since. One beside the queue may just be late.
     */
    scheduled(task)->session_end = REFUSAL_SESSION_LOST;
    refusal_apply(task->assignment.is_concurrent ? REFUSAL_NOT_FOUND : REFUSAL_SESSION_LOST, &task->result);
    return NULL;
}

static struct session *let_go_of_session(struct task *task)
{
    task->session->task = NULL;
    task->allocation = NULL;
    task->sandbox = NULL;
    return TAKE_PTR(task->session);
}

void task_end_session(struct task *task, enum refusal end)
{
    parts_release(&task->parts);
    session_destroy(let_go_of_session(task), end);
    scheduled(task)->session_end = end;
    if (end == REFUSAL_NONE)
        task->result.session_created = false;
}

static void on_report(void *context)
{
    struct task *task = context;
    struct executor *executor = task->executor;
    if (task->parent) {
        scheduled(task)->child_ended(task);
        return;
    }

    /* Looked at now, since an idle session may have died after the last step. */
    struct session *session = session_of(task);
    AUTO_JSON json_t *description = NULL;
    if (session && session->epoch == task->assignment.epoch)
        description = session_describe(session, NULL);
    else if (scheduled(task)->session_end == REFUSAL_NONE &&
             (task->result.session_created || !task->assignment.opens_session))
        scheduled(task)->session_end = REFUSAL_SESSION_LOST;

    if (TAKE_AND_LEAVE(scheduled(task)->takes_slot, false))
        executor->slots_used--;
    struct session_report report = {description, scheduled(task)->session_end,
                                    scheduled(task)->awaits_delivery};
    task->result.language = task->language ? task->language->name : NULL;
    log_result(&task->job, &task->result);
    executor->hooks->finished(executor->context, task->assignment.handle, &task->job, &task->result, &report);
    task_destroy(task);
}

static void report_soon(void *context)
{
    struct task *task = context;
    scheduled(task)->interrupt = NULL;
    if (task->feed)
        result_add_extra(&task->result, "events", json_integer(events_close(TAKE_PTR(task->feed))));
    scheduled(task)->report = trigger_new(task->executor->base, on_report, task);
    trigger_soon(scheduled(task)->report);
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
        task_end_session(task, REFUSAL_NONE);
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
        scheduled(task)->awaits_delivery = task->session->is_unsettled;
        let_go_of_session(task);
    } else if (task->assignment.is_concurrent && session_of(task)) {
        session_renew(session_of(task));
    }
    release_steps(task);
    if (!task->cancelled && events_drain(task->feed, report_soon, task))
        scheduled(task)->interrupt = stop_draining;
    else
        report_soon(task);
}

enum step_result task_call_steps(struct task *task, step_fn *const *steps)
{
    step_stack_push(&scheduled(task)->steps, steps);
    return STEP_DONE;
}

void task_resume(struct task *task)
{
    scheduled(task)->interrupt = NULL;
    /* Its sandbox is up by now, but a session.create may yet be refused. */
    if (task->session && !job_has_trait(&task->job, OP_STARTS_AFRESH))
        events_session_created(task->session);
    while (!step_stack_is_empty(&scheduled(task)->steps) && !scheduled(task)->stopped &&
           task->result.problem.code == PROBLEM_NONE) {
        if (task->cancelled) {
            if (!task->result.ran)
                task->result.status = STATUS_CANCELLED;
            break;
        }
        if (step_stack_take(&scheduled(task)->steps)(task) == STEP_WAITING)
            return;
    }
    finish(task);
}

void task_repeat_step(struct task *task)
{
    step_stack_put_back(&scheduled(task)->steps);
    task_resume(task);
}

void task_stop(struct task *task)
{
    scheduled(task)->stopped = true;
}

bool task_has_ended(const struct task *task)
{
    return scheduled(task)->report != NULL;
}

void task_set_interrupt(struct task *task, void (*interrupt)(struct task *task))
{
    scheduled(task)->interrupt = interrupt;
}

static void on_retry(void *context)
{
    struct task *task = context;
    trigger_destroy(TAKE_PTR(scheduled(task)->retry));
    task_repeat_step(task);
}

enum step_result task_retry_after(struct task *task, int64_t ms)
{
    return task_retry_on(task, WAKE_ON_NOTHING, ms);
}

enum step_result task_retry_on(struct task *task, enum task_wakeup wakeup, int64_t ms)
{
    scheduled(task)->wakeup = wakeup;
    scheduled(task)->retry = trigger_new(task->executor->base, on_retry, task);
    trigger_after(scheduled(task)->retry, ms);
    return STEP_WAITING;
}

void task_wake(struct task *task)
{
    if (scheduled(task)->retry)
        trigger_soon(scheduled(task)->retry);
}

void task_give_up_slot(struct task *task)
{
    task->executor->slots_used -= TAKE_AND_LEAVE(scheduled(task)->takes_slot, false);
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
        task_end_session(task, had_state ? REFUSAL_SESSION_LOST : REFUSAL_NONE);
    finish(task);
}

/* Comes before the steps of a job that needs its session's sandbox. */
static enum step_result step_await_settling(struct task *task)
{
    const struct session *session = session_of(task);
    if (session && session->is_unsettled)
        return task_retry_on(task, WAKE_ON_SETTLED_SESSION, SETTLING_RECHECK_MS);
    return STEP_DONE;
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

static void call_handler(struct task *task)
{
    static step_fn *const before_session_job[] = {step_await_settling, NULL};
    task_call_steps(task, task->executor->handlers[task->job.op->id]);
    if (job_is_in_session(&task->job) && scheduled(task)->takes_slot)
        task_call_steps(task, before_session_job);
}

struct task *executor_start(struct executor *executor, struct job *job, const struct assignment *assignment)
{
    struct task *task = task_new(executor, job);
    task->assignment = *assignment;
    scheduled(task)->takes_slot = !job_has_trait(&task->job, OP_CONTROL);
    task->result = (struct result){
        .worker = executor->settings->id,
        .attempt = assignment->attempt,
        .queue_ms = assignment->queue_ms,
        .unenforced = runtime_unenforced(executor->services.runtime),
    };
    if (assignment->problem)
        task->result.problem = TAKE_AND_LEAVE(*assignment->problem, (struct problem){0});
    else
        call_handler(task);
    executor->slots_used += scheduled(task)->takes_slot;

    /* A new lease means that the front end has written off whatever had this name before. */
    struct session *earlier = assignment->opens_session ? session_of(task) : NULL;
    if (earlier)
        session_drop(earlier, REFUSAL_NONE);

    task_resume(task);
    return task;
}

void executor_cancel(struct task *task)
{
    task->cancelled = true;
    task_wake(task);
    if (scheduled(task)->interrupt)
        TAKE_AND_LEAVE(scheduled(task)->interrupt, NULL)(task);
    else if (task->sandbox)
        sandbox_cancel(task->sandbox);
}

struct task *task_new_child(struct task *parent, struct job *job, void (*ended)(struct task *child))
{
    struct task *task = task_new(parent->executor, job);
    task->parent = parent;
    scheduled(task)->child_ended = ended;
    return task;
}

void tasks_wake(struct executor *executor, enum task_wakeup wakeup)
{
    struct scheduled_task *each;
    TAILQ_FOREACH (each, &executor->tasks, link)
        if (each->wakeup == wakeup)
            task_wake(&each->task);
}

uint64_t tasks_stateless_gpus(const struct executor *executor)
{
    uint64_t gpus = 0;
    const struct scheduled_task *each;
    TAILQ_FOREACH (each, &executor->tasks, link)
        if (!each->task.session && each->task.allocation && each->task.allocation->holds_gpus)
            gpus |= each->task.allocation->gpus;
    return gpus;
}

void tasks_destroy(struct executor *executor)
{
    while (!TAILQ_EMPTY(&executor->tasks))
        task_destroy(&TAILQ_FIRST(&executor->tasks)->task);
}
