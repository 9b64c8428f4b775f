/*
 * A task is a job that a worker is running. Its operation's handler is a list of steps. The executor runs
 * them in order, until one gives the result a problem or calls task_stop(), or until the task is cancelled.
 */
#pragma once

#include "common/base/clock.h"
#include "worker/executor/session.h"

/* What a step may read and change. How far the steps have got is private to task.c. */
struct task {
    struct executor *executor;
    struct task *parent; /* NULL unless it comes from task_new_child() */
    struct job job;
    struct assignment assignment;
    struct result result;
    double started_at_ms;
    bool cancelled; /* only the executor sets it */

    struct session *session;       /* while the task holds one */
    struct allocation *allocation; /* the session's, or the task's own */
    struct sandbox *sandbox;       /* where its programs run, once that is open */
    struct limits limits;
    const struct language *language;
    struct event_writer *event_writer;

    struct parts parts; /* released when the steps end, and before the task ends its session */
};

typedef void task_fn(struct task *task);

/* Defines `type *getter(struct task *)`, which gives that part of a task. `release` may be NULL. */
#define DEFINE_TASK_PART(getter, type, release)                       \
    static type *getter(struct task *task)                            \
    {                                                                 \
        static const struct part_kind kind = {sizeof(type), release}; \
        return parts_get(&task->parts, &kind);                        \
    }

/* As executor_start() and executor_cancel(). */
struct task *task_start(struct executor *executor, struct job *job, const struct assignment *assignment);
void task_cancel(struct task *task);

/* These set the problem that ends the task. They work as problem_set() and problem_add_detail(). */
#define task_fail(task, ...) problem_set(&(task)->result.problem, __VA_ARGS__)
#define task_add_detail(task, name, value) problem_add_detail(&(task)->result.problem, name, value)

static inline bool task_has_problem(const struct task *task)
{
    return task->result.problem.code != PROBLEM_NONE;
}

static inline bool task_may_go_on(const struct task *task)
{
    return !task_has_problem(task) && !task->cancelled;
}

/* As task_may_go_on(), but it also gives the status `cancelled` to a cancelled task that has run nothing. */
bool task_check_progress(struct task *task);

static inline double task_age_ms(const struct task *task)
{
    return clock_monotonic_ms() - task->started_at_ms;
}

/* The most bytes that the text of the task's result may take. */
static inline size_t task_result_room(const struct task *task)
{
    return result_room(task->assignment.max_result_bytes
                           ?: (size_t)task->executor->settings->max_record_bytes);
}

/* The writer of the task's own output, which ends with the task. NULL unless the job has `live_output`. */
struct event_writer *task_event_writer(struct task *task);

/* A new writer for a process that the task starts, which may outlive the task. */
struct event_writer *task_new_event_writer(const struct task *task, const char *process);

/* Stepping. */

/* Runs `steps` next, and then the rest of the calling list. Returns STEP_DONE, for the step to return. */
enum step_result task_call_steps(struct task *task, step_fn *const *steps);

/* Goes on with the next step, after one has returned STEP_WAITING or as that step's last act. */
void task_resume(struct task *task);

/* As task_resume(), but it runs the step that was waiting once more. */
void task_repeat_step(struct task *task);

/* No further step will run. The task ends with the result that it has. */
void task_stop(struct task *task);

/* Says how a cancel makes the waiting step end soon. By default it kills the sandbox's program. */
void task_set_interrupt(struct task *task, task_fn *interrupt);

/* For a step to return. The step runs again after `ms` or at task_wake(), unless the task is cancelled. */
enum step_result task_retry_after(struct task *task, int64_t ms);
void task_wake(struct task *task);

/* As task_retry_after(), but tasks_wake() with the same address ends the wait too. */
enum step_result task_retry_on(struct task *task, const void *awaited, int64_t ms);
void tasks_wake(struct executor *executor, const void *awaited);

/* Lets another job have the slot of a task that only waits from now on. */
void task_give_up_slot(struct task *task);

/*
 * Whether the task may make its session now. While memory is short it may not, and has no slot meanwhile, so
 * that the jobs which would free memory can run.
 */
bool task_admit_session(struct task *task);
bool task_awaits_memory(const struct task *task);

/* Fails a job, but not its session, for the worker's lack of memory. */
void task_fail_for_memory(struct task *task, const char *reason);

/* Child tasks. */

/*
 * Makes a task that does a part of its parent's job in a sandbox of its own, as a checker does. It takes
 * `job`, uses no slot, and has no steps until task_call_steps(). It calls `ended` in place of reporting a
 * result.
 */
struct task *task_new_child(struct task *parent, struct job *job, task_fn *ended);

/* Whether the steps have ended. A child's `ended` has then been called, or is about to be. */
bool task_has_ended(const struct task *task);

/* A parent destroys its children. The executor destroys all other tasks. */
void task_destroy(struct task *task);

/* Sandboxes and sessions. */

/* Gives the task the session's sandbox until the task ends. */
void task_hold_session(struct task *task, struct session *session);

/* Ends the task that is the context, and its session if it holds one. */
sandbox_lost_fn task_lose_sandbox;

/* Destroys the session that the task holds. `end` is what the session's later jobs are told. */
void task_end_session(struct task *task, enum refusal end);

/* The job's session, whether or not the task holds it. NULL, with the result's problem set, if it is gone. */
struct session *task_find_session(struct task *task);

/* The task that was started after `task`, or the oldest if `task` is NULL. Returns NULL after the newest. */
struct task *tasks_next(const struct executor *executor, const struct task *task);
