#include "worker/ops/task_errand.h"

#include "common/log/log.h"
#include "worker/blobs/sweeper.h"

static void interrupt(struct task *task)
{
    errand_interrupt(task->errand);
}

enum step_result task_await_errand(struct task *task, struct errand *errand, loop_fn *ended)
{
    task->errand = errand;
    task->interrupt = interrupt;
    errand_await(errand, ended, task);
    if (task->cancelled)
        interrupt(task);
    return STEP_WAITING;
}

struct errand *task_end_errand(struct task *task, const char *field)
{
    CLEANUP(errand_destroy_at) struct errand *errand = TAKE_PTR(task->errand);
    task->interrupt = NULL;
    if (task->cancelled) {
        if (!task->result.ran)
            task->result.status = STATUS_CANCELLED;
        return NULL;
    }
    struct problem *problem = &errand->problem;
    if (problem->code == PROBLEM_NONE)
        return TAKE_PTR(errand);
    if (problem->code == PROBLEM_RUNTIME_FAILURE || problem->code == PROBLEM_NO_SPACE)
        log_warning("%s", problem->message);
    problem_set(&task->result.problem, problem->code, field, "%s%s%s", field ?: "", field ? ": " : "",
                problem->message);
    task->result.problem.details = TAKE_PTR(problem->details);
    return NULL;
}

bool task_has_store(struct task *task, const char *field)
{
    return blobs_has_store(task->executor->blobs) ||
           problem_set(&task->result.problem, PROBLEM_NOT_ALLOWED, field,
                       "the operator has given this worker no blob store (--blobs)");
}

struct vault task_vault(const struct task *task, struct errand *errand)
{
    struct blobs *blobs = task->executor->blobs;
    sweeper_note_use(blobs->sweeper);
    return (struct vault){blobs, blobs->store, hashed_of(job_tenant(&task->job)), &errand->stop};
}
