#include "worker/runtime/engine/waiters.h"

#include "common/base/cleanup.h"

void waiters_add(struct waiters *waiters, struct waiter *waiter, woken_fn *woken, void *context)
{
    waiter->woken = woken;
    waiter->context = context;
    LIST_INSERT_HEAD(waiters, waiter, link);
}

void waiter_cancel(struct waiter *waiter)
{
    if (TAKE_PTR(waiter->woken))
        LIST_REMOVE(waiter, link);
}

void waiters_wake(struct waiters *waiters, const struct error *failure)
{
    /* Moving the waiters also reverses the list, so that the first to come is woken first. */
    struct waiters due = {0};
    for (struct waiter *waiter; (waiter = LIST_FIRST(waiters));) {
        LIST_REMOVE(waiter, link);
        LIST_INSERT_HEAD(&due, waiter, link);
    }
    for (struct waiter *waiter; (waiter = LIST_FIRST(&due));) {
        woken_fn *woken = waiter->woken;
        waiter_cancel(waiter);
        woken(waiter->context, failure);
    }
}
