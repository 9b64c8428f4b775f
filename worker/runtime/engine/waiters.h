/* A list of callbacks that wait for one shared piece of work, such as a pull. A zeroed list is empty. */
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

/* Does nothing for a waiter that is not waiting. */
void waiter_cancel(struct waiter *waiter);

/* A waiter that a callback adds is not woken by this call. */
void waiters_wake(struct waiters *waiters, const struct error *failure);
