/* A session's contexts: interpreters that keep their state between jobs. */
#pragma once

#include "worker/executor/task.h"
#include "worker/sandbox/process.h"

enum {
    MAX_CONTEXTS = 16,
    MAX_ENDED_CONTEXTS = 1024, /* whose languages a session remembers */
};

struct context {
    struct session *session;
    json_t *name;
    const struct language *language;
    struct process *process; /* NULL before the first cell, and after the interpreter has died */
    unsigned cell_count;
    size_t known_path_size; /* of sandbox_path_prefix(), when the interpreter was last told of it */
    struct cell *cell;      /* the running cell, or NULL */
};

/* Refuses a cell that cannot run, before any work is done for it. It comes after step_choose_language(). */
step_fn step_check_context;

/* Finds or makes the context that the job names. The task must hold its session. */
struct context *context_of(struct task *task);

/* Starts the interpreter, within the task's limits. */
void context_start(struct context *context, const struct task *task, const struct process_hooks *hooks);

/* Kills the interpreter, and frees the context. The session remembers its language. */
void context_destroy(struct context *context);
