#include "worker/blobs/errand.h"

#include "common/base/alloc.h"

enum {
    MAX_ERRANDS = 2048, /* slots bound them, but for those that a hung disk keeps from stopping */
};

static void errand_free(struct errand *errand)
{
    offload_destroy(errand->offload);
    trigger_destroy(errand->finish);
    if (errand->kind->release)
        errand->kind->release(errand);
    problem_release(&errand->problem);
    LIST_REMOVE(errand, link);
    errand->set->count--;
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

void *errand_new(struct errands *set, const struct errand_kind *kind)
{
    struct errand *errand = alloc_zeroed(1, kind->size);
    errand->kind = kind;
    errand->set = set;
    errand->offload = offload_new(set->base, work, on_worked, errand);
    errand->finish = trigger_new(set->base, on_finished, errand);
    LIST_INSERT_HEAD(&set->all, errand, link);
    set->count++;
    return errand;
}

void errand_await(struct errand *errand, loop_fn *done, void *context)
{
    errand->done = done;
    errand->context = context;
}

void errand_run(struct errand *errand)
{
    if (errand->set->count <= MAX_ERRANDS && offload_start(errand->offload))
        return;
    problem_set(&errand->problem, PROBLEM_NO_CAPACITY, NULL, "the worker has too many transfers under way");
    errand_finish(errand);
}

void errand_finish(struct errand *errand)
{
    trigger_soon(errand->finish);
}

void errand_interrupt(struct errand *errand)
{
    errand->stop = true;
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
