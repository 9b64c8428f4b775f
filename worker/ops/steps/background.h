/* A step that waits for an background_op. The task owns it, so cancelling or destroying the task stops it. */
#pragma once

#include "worker/executor/task.h"
#include "worker/services/blobs/tenant_blobs.h"

/* `ended` is given the task, and calls task_end_background_op(). Returns STEP_WAITING. */
enum step_result task_await_background_op(struct task *task, struct background_op *background_op,
                                          loop_fn *ended);

/*
 * Gives the caller the background_op, if it has worked. Otherwise NULL: the task was cancelled, or has the
 * background_op's problem, as that of `field` unless that is NULL.
 */
struct background_op *task_end_background_op(struct task *task, const char *field);

/* False, with the task's problem set, on a worker that has no store. */
bool task_has_store(struct task *task, const char *field);

/* The blobs of the job's tenant, for that background_op's work. */
struct tenant_blobs task_tenant_blobs(const struct task *task, struct background_op *background_op);
