#include "worker/ops/steps/background.h"

#include "common/log/log.h"
#include "worker/services/blobs/sweeper.h"

static void release_background_op(void *part)
{
    background_op_destroy(*(struct background_op **)part);
}

static struct background_op **background_op_of(struct task *task)
{
    static const struct part_kind kind = {sizeof(struct background_op *), release_background_op};
    return parts_get(&task->parts, &kind);
}

static void interrupt(struct task *task)
{
    background_op_interrupt(*background_op_of(task));
}

enum step_result task_await_background_op(struct task *task, struct background_op *background_op,
                                          loop_fn *ended)
{
    *background_op_of(task) = background_op;
    task_set_interrupt(task, interrupt);
    background_op_await(background_op, ended, task);
    if (task->cancelled)
        interrupt(task);
    return STEP_WAITING;
}

struct background_op *task_end_background_op(struct task *task, const char *field)
{
    CLEANUP(background_op_destroy_at) struct background_op *background_op = TAKE_PTR(*background_op_of(task));
    task_set_interrupt(task, NULL);
    if (task->cancelled) {
        if (!task->result.ran)
            task->result.status = STATUS_CANCELLED;
        return NULL;
    }
    struct problem *problem = &background_op->problem;
    if (problem->code == PROBLEM_NONE)
        return TAKE_PTR(background_op);
    if (problem->code == PROBLEM_RUNTIME_FAILURE || problem->code == PROBLEM_NO_SPACE)
        log_warning("%s", problem->message);
    problem_set(&task->result.problem, problem->code, field, "%s%s%s", field ?: "", field ? ": " : "",
                problem->message);
    task->result.problem.details = TAKE_PTR(problem->details);
    return NULL;
}

bool task_has_store(struct task *task, const char *field)
{
    return blobs_has_store(task->executor->services.blobs) ||
           problem_set(&task->result.problem, PROBLEM_NOT_ALLOWED, field,
                       "the operator has given this worker no blob store (--blobs)");
}

struct tenant_blobs task_tenant_blobs(const struct task *task, struct background_op *background_op)
{
    struct blobs *blobs = task->executor->services.blobs;
    sweeper_note_use(blobs->sweeper);
    return (struct tenant_blobs){blobs, blobs->store, sha256_hex_of(job_tenant(&task->job)),
                                 &background_op->stop};
}
