/*
 * A task is a job that a worker is running. Its operation's handler is a list of steps. The executor runs
 * them in order, until one gives the result a problem or calls task_stop(), or until the task is cancelled.
 */
#pragma once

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
    struct feed *feed;

    struct parts parts; /* released when the steps end, and before the task ends its session */
};

/* Stepping. */

/* Runs `steps` next, and then the rest of the calling list. Returns STEP_DONE, for the step to return. */
enum step_result task_call_steps(struct task *task, step_fn *const *steps);

/* Goes on with the next step, after one has returned STEP_WAITING. */
void task_resume(struct task *task);

/* As task_resume(), but it runs the step that was waiting once more. */
void task_repeat_step(struct task *task);

/* No further step will run. The task ends with the result that it has. */
void task_stop(struct task *task);

/* Says how a cancel makes the waiting step end soon. By default it kills the sandbox's program. */
void task_set_interrupt(struct task *task, void (*interrupt)(struct task *task));

/* What may end the wait of task_retry_on() early. */
enum task_wakeup {
    WAKE_ON_NOTHING,
    WAKE_ON_FREE_GPU,
    WAKE_ON_SETTLED_SESSION,
};

/* For a step to return. The step runs again after `ms` or at task_wake(), unless the task is cancelled. */
enum step_result task_retry_after(struct task *task, int64_t ms);
enum step_result task_retry_on(struct task *task, enum task_wakeup wakeup, int64_t ms);
void task_wake(struct task *task);

/* Lets another job have the slot of a task that only waits from now on. */
void task_give_up_slot(struct task *task);

/* Child tasks. */

/*
 * Makes a task that does a part of its parent's job in a sandbox of its own, as a checker does. It takes
 * `job`, uses no slot, and has no steps until task_call_steps(). It calls `ended` in place of reporting a
 * result.
 */
struct task *task_new_child(struct task *parent, struct job *job, void (*ended)(struct task *child));

/* Whether its steps have ended, so that `ended` has been called or is about to be. */
bool task_has_ended(const struct task *task);

/* A parent destroys its children. The executor destroys all other tasks. */
void task_destroy(struct task *task);

/* Sandboxes and sessions. */

/* Ends the task, and the session if it holds one. */
void task_lose_sandbox(struct task *task, enum sandbox_loss loss, const char *reason);

/* Destroys the session that the task holds. `end` is what the session's later jobs are told. */
void task_end_session(struct task *task, enum refusal end);

/* The job's session, whether or not the task holds it. NULL, with the result's problem set, if it is gone. */
struct session *task_find_session(struct task *task);

/* All of the executor's tasks. */

void tasks_wake(struct executor *executor, enum task_wakeup wakeup);

/* The GPUs that stateless jobs hold, which will be free when those jobs end. */
uint64_t tasks_stateless_gpus(const struct executor *executor);

void tasks_destroy(struct executor *executor);
