#include "worker/ops/steps/background.h"

#include "common/log/log.h"

/* A part of the task. */
struct background_wait {
    struct background_op *op;
    const char *field;
    task_background_fn *ended;
};

static void release_wait(void *part)
{
    background_op_destroy(((struct background_wait *)part)->op);
}

DEFINE_TASK_PART(wait_of, struct background_wait, release_wait)

static void interrupt(struct task *task)
{
    background_op_interrupt(wait_of(task)->op);
}

static void take_problem(struct task *task, struct problem *problem, const char *field)
{
    if (problem->code == PROBLEM_RUNTIME_FAILURE || problem->code == PROBLEM_NO_SPACE)
        log_warning("%s", problem->message);
    task_fail(task, problem->code, field, "%s%s%s", field ?: "", field ? ": " : "", problem->message);
    task->result.problem.details = TAKE_PTR(problem->details);
}

static void on_ended(void *context)
{
    struct task *task = context;
    struct background_wait *wait = wait_of(task);
    CLEANUP(background_op_destroy_at) struct background_op *op = TAKE_PTR(wait->op);
    task_set_interrupt(task, NULL);

    /* The thread of an operation that was interrupted may still be writing its problem. */
    bool has_worked = !task->cancelled && op->problem.code == PROBLEM_NONE;
    if (task->cancelled)
        task_check_progress(task);
    else if (!has_worked)
        take_problem(task, &op->problem, wait->field);
    wait->ended(task, has_worked ? op : NULL);
}

enum step_result task_await_background_op(struct task *task, struct background_op *op, const char *field,
                                          task_background_fn *ended)
{
    *wait_of(task) = (struct background_wait){op, field, ended};
    task_set_interrupt(task, interrupt);
    background_op_await(op, on_ended, task);
    if (task->cancelled)
        interrupt(task);
    return STEP_WAITING;
}

void *task_new_blob_op(struct task *task, const struct background_op_kind *kind, const char *field)
{
    struct blobs *blobs = task->executor->services.blobs;
    if (!blobs_has_store(blobs)) {
        task_fail(task, PROBLEM_NOT_ALLOWED, field,
                  "the operator has given this worker no blob store (--blobs)");
        return NULL;
    }
    blobs_note_use(blobs);
    struct blob_op *made = background_op_new(&blobs->background_ops, kind);
    made->blobs =
        (struct tenant_blobs){blobs, blobs->store, sha256_hex_of(job_tenant(&task->job)), &made->op.stop};
    return made;
}

enum step_result task_run_blob_op(struct task *task, struct blob_op *op, const char *field,
                                  task_background_fn *ended)
{
    background_op_run(&op->op);
    return task_await_background_op(task, &op->op, field, ended);
}
