/* Runs a call that blocks on a thread, so that the event loop never does. */
#pragma once

#include "common/loop/loop.h"

#include <stdbool.h>

struct offload;

/* `work` runs on the thread, and then `done` on the loop. Until then, only `work` may touch its data. */
struct offload *offload_new(struct event_base *base, loop_fn *work, loop_fn *done, void *context);

/* Waits for work under way, whose `done` is then not called. Accepts NULL. */
void offload_destroy(struct offload *offload);

bool offload_is_busy(const struct offload *offload);

/* Does nothing while it is busy. False if there is no thread or no descriptor for it. */
bool offload_start(struct offload *offload);

/* Runs `work` on a thread, and blocks for up to `ms`. Returns false if `work` is left running. */
bool offload_wait_for(loop_fn *work, void *context, int64_t ms);
