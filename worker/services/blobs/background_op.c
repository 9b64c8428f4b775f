#include "worker/services/blobs/background_op.h"

#include "common/alloc/alloc.h"
#include "common/loop/descriptors.h"

enum {
    MAX_WAIT_MS = 60000,
};

static void stop_waiting(struct background_op *background_op)
{
    if (!background_op->wait_overdue)
        return;
    TAILQ_REMOVE(&background_op->set->waiting, background_op, waiting_link);
    trigger_destroy(TAKE_PTR(background_op->wait_overdue));
}

static void refuse(void *context)
{
    struct background_op *background_op = context;
    stop_waiting(background_op);
    problem_set(&background_op->problem, PROBLEM_NO_CAPACITY, NULL,
                "the worker has too many transfers under way");
    background_op_finish(background_op);
}

static void start_waiting(struct background_ops *set)
{
    while (!TAILQ_EMPTY(&set->waiting) && descriptor_share_take(SHARE_TRANSFERS)) {
        struct background_op *background_op = TAILQ_FIRST(&set->waiting);
        stop_waiting(background_op);
        if (!offload_start(background_op->offload)) {
            descriptor_share_give_back(SHARE_TRANSFERS);
            refuse(background_op);
        }
    }
}

static void background_op_free(struct background_op *background_op)
{
    stop_waiting(background_op);
    offload_destroy(background_op->offload);
    trigger_destroy(background_op->finish);
    if (background_op->kind->release)
        background_op->kind->release(background_op);
    problem_release(&background_op->problem);
    LIST_REMOVE(background_op, link);
    free(background_op);
}

static void work(void *context)
{
    struct background_op *background_op = context;
    background_op->kind->work(background_op);
}

static void on_worked(void *context)
{
    struct background_op *background_op = context;
    descriptor_share_give_back(SHARE_TRANSFERS);
    start_waiting(background_op->set);
    if (background_op->is_abandoned)
        background_op_free(background_op);
    else if (background_op->kind->worked && !background_op->stop)
        background_op->kind->worked(background_op);
    else
        background_op_finish(background_op);
}

static void on_finished(void *context)
{
    struct background_op *background_op = context;
    background_op->done(background_op->context);
}

void background_ops_init(struct background_ops *set, struct event_base *base)
{
    *set = (struct background_ops){.base = base};
    TAILQ_INIT(&set->waiting);
}

void *background_op_new(struct background_ops *set, const struct background_op_kind *kind)
{
    struct background_op *background_op = alloc_zeroed(1, kind->size);
    background_op->kind = kind;
    background_op->set = set;
    background_op->offload = offload_new(set->base, work, on_worked, background_op);
    background_op->finish = trigger_new(set->base, on_finished, background_op);
    LIST_INSERT_HEAD(&set->all, background_op, link);
    return background_op;
}

void background_op_await(struct background_op *background_op, loop_fn *done, void *context)
{
    background_op->done = done;
    background_op->context = context;
}

void background_op_run(struct background_op *background_op)
{
    if (background_op->wait_overdue || offload_is_busy(background_op->offload))
        return;
    background_op->wait_overdue = trigger_new(background_op->set->base, refuse, background_op);
    trigger_after(background_op->wait_overdue, MAX_WAIT_MS);
    TAILQ_INSERT_TAIL(&background_op->set->waiting, background_op, waiting_link);
    start_waiting(background_op->set);
}

void background_op_finish(struct background_op *background_op)
{
    trigger_soon(background_op->finish);
}

void background_op_interrupt(struct background_op *background_op)
{
    background_op->stop = true;
    stop_waiting(background_op);
    background_op_finish(background_op);
}

void background_op_destroy(struct background_op *background_op)
{
    if (!background_op)
        return;
    background_op->stop = true;
    background_op->is_abandoned = true;
    trigger_cancel(background_op->finish);
    if (!offload_is_busy(background_op->offload))
        background_op_free(background_op);
}

void background_ops_release(struct background_ops *set)
{
    for (struct background_op *background_op = LIST_FIRST(&set->all), *next; background_op;
         background_op = next) {
        next = LIST_NEXT(background_op, link);
        background_op_free(background_op);
    }
}
