/* A step that waits for an errand. The task owns it, so cancelling or destroying the task stops it. */
#pragma once

#include "worker/blobs/vault.h"
#include "worker/executor/task.h"

/* `ended` is given the task, and calls task_end_errand(). Returns STEP_WAITING. */
enum step_result task_await_errand(struct task *task, struct errand *errand, loop_fn *ended);

/*
 * Gives the caller the errand, if it has worked. Otherwise NULL: the task was cancelled, or has the errand's
 * problem, as that of `field` unless that is NULL.
 */
struct errand *task_end_errand(struct task *task, const char *field);

/* False, with the task's problem set, on a worker that has no store. */
bool task_has_store(struct task *task, const char *field);

/* The blobs of the job's tenant, for that errand's work. */
struct vault task_vault(const struct task *task, struct errand *errand);
