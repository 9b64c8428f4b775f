/* Lets a step wait for a background operation. Cancelling or destroying the task stops the operation. */
#pragma once

#include "worker/executor/task.h"
#include "worker/services/blobs/tenant_blobs.h"

/* `op` is NULL if the task was cancelled, or now has the operation's problem. It is freed afterwards. */
typedef void task_background_fn(struct task *task, struct background_op *op);

/* Takes `op`, and returns STEP_WAITING. A problem is blamed on the borrowed `field`, which may be NULL. */
enum step_result task_await_background_op(struct task *task, struct background_op *op, const char *field,
                                          task_background_fn *ended);

/* The first member of a background operation that uses the blobs of the job's tenant. */
struct blob_op {
    struct background_op op;
    struct tenant_blobs blobs;
};

/* As background_op_new(). Returns NULL, with the task's problem set, on a worker that has no blob store. */
void *task_new_blob_op(struct task *task, const struct background_op_kind *kind, const char *field);

/* Starts the operation, and waits for it as task_await_background_op() does. */
enum step_result task_run_blob_op(struct task *task, struct blob_op *op, const char *field,
                                  task_background_fn *ended);
