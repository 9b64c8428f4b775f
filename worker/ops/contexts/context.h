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
    struct process *process; /* NULL before the first cell, and where it has died since the last */
    unsigned cell_count;
    size_t known_path_size; /* of sandbox_path_prefix(), when the interpreter last heard of it */
    struct cell *cell;      /* while one runs */
};

/* Comes after step_choose_language(): refuses a cell that cannot run, before anything is done for it. */
step_fn step_check_context;

/* The one that the job names, which is new if it must be. The task holds its session. */
struct context *context_of(struct task *task);

/* Starts the interpreter, within the task's limits. */
void context_start(struct context *context, const struct task *task, const struct process_hooks *hooks);

/* Kills the interpreter, and frees its place. The session remembers its language. */
void context_destroy(struct context *context);
