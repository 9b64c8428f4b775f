#include "worker/blobs/errand.h"

#include "common/base/alloc.h"
#include "common/loop/descriptors.h"

enum {
    MAX_WAIT_MS = 60000,
};

static void stop_waiting(struct errand *errand)
{
    if (!errand->wait_overdue)
        return;
    TAILQ_REMOVE(&errand->set->waiting, errand, waiting_link);
    trigger_destroy(TAKE_PTR(errand->wait_overdue));
}

static void refuse(void *context)
{
    struct errand *errand = context;
    stop_waiting(errand);
    problem_set(&errand->problem, PROBLEM_NO_CAPACITY, NULL, "the worker has too many transfers under way");
    errand_finish(errand);
}

static void start_waiting(struct errands *set)
{
    while (!TAILQ_EMPTY(&set->waiting) && descriptor_share_take(SHARE_TRANSFERS)) {
        struct errand *errand = TAILQ_FIRST(&set->waiting);
        stop_waiting(errand);
        if (!offload_start(errand->offload)) {
            descriptor_share_give_back(SHARE_TRANSFERS);
            refuse(errand);
        }
    }
}

static void errand_free(struct errand *errand)
{
    stop_waiting(errand);
    offload_destroy(errand->offload);
    trigger_destroy(errand->finish);
    if (errand->kind->release)
        errand->kind->release(errand);
    problem_release(&errand->problem);
    LIST_REMOVE(errand, link);
    free(errand);
}

static void work(void *context)
{
    struct errand *errand = context;
    errand->kind->work(errand);
}

static void on_worked(void *context)
{
    struct errand *errand = context;
    descriptor_share_give_back(SHARE_TRANSFERS);
    start_waiting(errand->set);
    if (errand->is_abandoned)
        errand_free(errand);
    else if (errand->kind->worked && !errand->stop)
        errand->kind->worked(errand);
    else
        errand_finish(errand);
}

static void on_finished(void *context)
{
    struct errand *errand = context;
    errand->done(errand->context);
}

void errands_init(struct errands *set, struct event_base *base)
{
    *set = (struct errands){.base = base};
    TAILQ_INIT(&set->waiting);
}

void *errand_new(struct errands *set, const struct errand_kind *kind)
{
    struct errand *errand = alloc_zeroed(1, kind->size);
    errand->kind = kind;
    errand->set = set;
    errand->offload = offload_new(set->base, work, on_worked, errand);
    errand->finish = trigger_new(set->base, on_finished, errand);
    LIST_INSERT_HEAD(&set->all, errand, link);
    return errand;
}

void errand_await(struct errand *errand, loop_fn *done, void *context)
{
    errand->done = done;
    errand->context = context;
}

void errand_run(struct errand *errand)
{
    if (errand->wait_overdue || offload_is_busy(errand->offload))
        return;
    errand->wait_overdue = trigger_new(errand->set->base, refuse, errand);
    trigger_after(errand->wait_overdue, MAX_WAIT_MS);
    TAILQ_INSERT_TAIL(&errand->set->waiting, errand, waiting_link);
    start_waiting(errand->set);
}

void errand_finish(struct errand *errand)
{
    trigger_soon(errand->finish);
}

void errand_interrupt(struct errand *errand)
{
    errand->stop = true;
    stop_waiting(errand);
    errand_finish(errand);
}

void errand_destroy(struct errand *errand)
{
    if (!errand)
        return;
    errand->stop = true;
    errand->is_abandoned = true;
    trigger_cancel(errand->finish);
    if (!offload_is_busy(errand->offload))
        errand_free(errand);
}

void errands_release(struct errands *set)
{
    for (struct errand *errand = LIST_FIRST(&set->all), *next; errand; errand = next) {
        next = LIST_NEXT(errand, link);
        errand_free(errand);
    }
}
