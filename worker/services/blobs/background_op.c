#include "worker/services/blobs/background_op.h"

#include "common/alloc/alloc.h"
#include "common/loop/descriptors.h"

enum {
    MAX_WAIT_MS = 60000,
};

static void stop_waiting(struct background_op *op)
{
    if (!op->wait_overdue)
        return;
    TAILQ_REMOVE(&op->set->waiting, op, waiting_link);
    trigger_destroy(TAKE_PTR(op->wait_overdue));
}

static void refuse(void *context)
{
    struct background_op *op = context;
    stop_waiting(op);
    problem_set(&op->problem, PROBLEM_NO_CAPACITY, NULL, "the worker has too many transfers under way");
    background_op_finish(op);
}

static void start_waiting(struct background_ops *set)
{
    while (!TAILQ_EMPTY(&set->waiting) && descriptor_share_take(SHARE_TRANSFERS)) {
        struct background_op *op = TAILQ_FIRST(&set->waiting);
        stop_waiting(op);
        if (!offload_start(op->offload)) {
            descriptor_share_give_back(SHARE_TRANSFERS);
            refuse(op);
        }
    }
}

static void background_op_free(struct background_op *op)
{
    stop_waiting(op);
    offload_destroy(op->offload);
    trigger_destroy(op->finish);
    if (op->kind->release)
        op->kind->release(op);
    problem_release(&op->problem);
    LIST_REMOVE(op, link);
    free(op);
}

static void work(void *context)
{
    struct background_op *op = context;
    op->kind->work(op);
}

static void on_worked(void *context)
{
    struct background_op *op = context;
    descriptor_share_give_back(SHARE_TRANSFERS);
    start_waiting(op->set);
    if (op->is_abandoned)
        background_op_free(op);
    else if (op->kind->worked && !op->stop)
        op->kind->worked(op);
    else
        background_op_finish(op);
}

static void on_finished(void *context)
{
    struct background_op *op = context;
    op->done(op->context);
}

void background_ops_init(struct background_ops *set, struct event_base *base)
{
    *set = (struct background_ops){.base = base};
    TAILQ_INIT(&set->waiting);
}

void *background_op_new(struct background_ops *set, const struct background_op_kind *kind)
{
    struct background_op *op = alloc_zeroed(1, kind->size);
    op->kind = kind;
    op->set = set;
    op->offload = offload_new(set->base, work, on_worked, op);
    op->finish = trigger_new(set->base, on_finished, op);
    LIST_INSERT_HEAD(&set->all, op, link);
    return op;
}

void background_op_await(struct background_op *op, loop_fn *done, void *context)
{
    op->done = done;
    op->context = context;
}

void background_op_run(struct background_op *op)
{
    if (op->wait_overdue || offload_is_busy(op->offload))
        return;
    op->wait_overdue = trigger_new(op->set->base, refuse, op);
    trigger_after(op->wait_overdue, MAX_WAIT_MS);
    TAILQ_INSERT_TAIL(&op->set->waiting, op, waiting_link);
    start_waiting(op->set);
}

void background_op_finish(struct background_op *op)
{
    trigger_soon(op->finish);
}

void background_op_interrupt(struct background_op *op)
{
    op->stop = true;
    stop_waiting(op);
    background_op_finish(op);
}

void background_op_destroy(struct background_op *op)
{
    if (!op)
        return;
    op->stop = true;
    op->is_abandoned = true;
    trigger_cancel(op->finish);
    if (!offload_is_busy(op->offload))
        background_op_free(op);
}

void background_ops_release(struct background_ops *set)
{
    for (struct background_op *op = LIST_FIRST(&set->all), *next; op; op = next) {
        next = LIST_NEXT(op, link);
        background_op_free(op);
    }
}
