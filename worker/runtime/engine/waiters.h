/* Those who wait for one piece of work that they share, such as a pull. Zeroed is empty. */
#pragma once

#include "common/base/error.h"

#include <sys/queue.h>

/* `failure` is NULL on success. */
typedef void woken_fn(void *context, const struct error *failure);

struct waiter {
    LIST_ENTRY(waiter) link;
    woken_fn *woken; /* NULL while it waits for nothing */
    void *context;
};

LIST_HEAD(waiters, waiter);

void waiters_add(struct waiters *waiters, struct waiter *waiter, woken_fn *woken, void *context);

/* Does nothing if it is not waiting. */
void waiter_cancel(struct waiter *waiter);

/* Whoever is added meanwhile waits on. */
void waiters_wake(struct waiters *waiters, const struct error *failure);
