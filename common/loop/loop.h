/* Small conveniences over libevent for the programs' one event loop. */
#pragma once

#include "common/base/cleanup.h"

#include <event2/event.h>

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

/* Likewise, but only for a daemon's start, when it has just checked that it has descriptors. */
struct trigger *trigger_new_wakeable(struct event_base *base, loop_fn *function, void *context);

/* Accepts NULL, and may be called from the trigger's own function. */
void trigger_destroy(struct trigger *trigger);

/* Once, when the current callback has returned, however often it is asked for before that. */
void trigger_soon(struct trigger *trigger);

/* For a trigger from trigger_new(). A later call replaces the delay. */
void trigger_after(struct trigger *trigger, int64_t ms);

/* Likewise, but a trigger that is already waiting keeps its time. */
void trigger_after_at_most(struct trigger *trigger, int64_t ms);

void trigger_cancel(struct trigger *trigger);

DEFINE_CLEANUP(struct event_base *, event_base_free)
