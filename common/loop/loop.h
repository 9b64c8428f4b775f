/* The programs' one event loop, on libevent. */
#pragma once

#include "common/base/cleanup.h"

#include <event2/event.h>
#include <stdbool.h>

typedef void loop_fn(void *context);

/* Calls a function from the loop: soon, after a delay, periodically, or when a descriptor is ready. */
struct trigger;

struct event_base *loop_new(void);

struct trigger *trigger_new(struct event_base *base, loop_fn *function, void *context);

/* Runs every `ms`. */
struct trigger *trigger_new_periodic(struct event_base *base, int64_t ms, loop_fn *function, void *context);

/* Runs whenever the signal arrives. */
struct trigger *trigger_new_signal(struct event_base *base, int signal, loop_fn *function, void *context);

/* Runs whenever another thread adds to trigger_fd(), an eventfd of its own. NULL if none can be opened. */
struct trigger *trigger_try_wakeable(struct event_base *base, loop_fn *function, void *context);
int trigger_fd(const struct trigger *trigger);

/* As trigger_try_wakeable(), for a daemon's start, when descriptors are known to be free. */
struct trigger *trigger_new_wakeable(struct event_base *base, loop_fn *function, void *context);

/* Accepts NULL, and may be called from the trigger's own function. */
void trigger_destroy(struct trigger *trigger);

/* Runs the function once after the current callback, however often this is called before then. */
void trigger_soon(struct trigger *trigger);

/* For a trigger from trigger_new(). A later call replaces the delay. */
void trigger_after(struct trigger *trigger, int64_t ms);

/* As trigger_after(), but a trigger that is already waiting keeps its time. */
void trigger_after_at_most(struct trigger *trigger, int64_t ms);

void trigger_cancel(struct trigger *trigger);

static inline void event_watch_if(struct event *event, bool wanted)
{
    if (wanted)
        event_add(event, NULL);
    else
        event_del(event);
}

DEFINE_CLEANUP(struct event_base *, event_base_free)
