/*
 * A task is a job under way. Its operation's handler is a list of steps, which run in order until one gives
 * the result a problem or sets `stopped`, or the task is cancelled.
 */
#pragma once

#include "worker/executor/session.h"

enum step_result {
    STEP_DONE,
    STEP_WAITING, /* it calls task_resume() when it is done */
};

typedef enum step_result step_fn(struct task *task);

#define AS_HANDLER(symbol, name, traits) extern step_fn *const symbol##_handler[]; /* ends with NULL */
EACH_OP(AS_HANDLER)

struct task {
    struct executor *executor;
    TAILQ_ENTRY(task) link;
    struct job job;
    struct ticket ticket;
    struct result result;
    bool takes_slot;
    double started_at_ms;

    struct task *master; /* of a helper */
    void (*helper_ended)(struct task *helper);

    step_fn *const *next_step;
    step_fn *const *later_steps; /* NULL, or those that follow the present list */
    bool stopped, cancelled;
    struct trigger *again; /* set while a step is to be tried again */
    bool awaits_gpus, awaits_settling;
    struct trigger *report; /* set once the steps have ended */
    json_t *description;    /* of the session, at that moment */
    enum verdict session_end;
    bool awaits_delivery;

    struct session *session;     /* while it holds one */
    struct enclosure *enclosure; /* the session's, or its own */
    struct sandbox *sandbox;     /* that one's, once it is open */
    struct limits limits;
    const struct language *language;
    struct file_work *file_work;
    struct errand *errand;
    struct content_wait *content_wait;
    struct content *input;
    bool streams_input; /* its job has a `stdin_process`, and has come to its own program */
    bool has_closed_input;
    struct feed *feed;

    /* A step's own, which the task releases when it ends, however that comes. */
    void *step_state;
    void (*release_step_state)(void *state);

    /* NULL, or how to make the step that is waiting end soon. task_resume() clears it. */
    void (*interrupt)(struct task *task);

    /* NULL, or how to feed the program that is running. Returns the bytes that wait. Cleared likewise. */
    size_t (*write_stdin)(struct task *task, struct slice bytes, bool closes);
};

/* Releases the `step_state` before it, if any. Returns `state`. */
void *task_set_step_state(struct task *task, void *state, void (*release)(void *state));

/*
 * A task that does a part of another's job, in a sandbox of its own. It takes `job` and no slot, has no steps
 * yet, and calls `ended` in place of reporting. Its master destroys it.
 */
struct task *task_new_helper(struct task *master, struct job *job, void (*ended)(struct task *helper));

/* For a step to return: `steps` come next, and then the rest of its own list. They cannot call this again. */
enum step_result task_call_steps(struct task *task, step_fn *const *steps);

/* Goes on with the next step. */
void task_resume(struct task *task);

/* For a step to return: it is run again after `ms`, at task_wake(), or not at all if the task is cancelled.
 */
enum step_result task_retry_after(struct task *task, int64_t ms);
void task_wake(struct task *task);

/* For a task that only waits from now on. */
void task_give_up_slot(struct task *task);

/* Ends the task, and the session if it holds one. */
void task_lose_sandbox(struct task *task, enum sandbox_loss loss, const char *reason);

/* Destroys the session that it holds. `end` is what its later jobs are told. */
void task_end_session(struct task *task, enum verdict end);

/* Its session, also where it does not hold it. NULL, with the result's problem set, if that is gone. */
struct session *task_find_session(struct task *task);

void task_destroy(struct task *task);
