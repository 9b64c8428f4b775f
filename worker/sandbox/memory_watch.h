/*
 * Holds all of a runtime's sandboxes to the worker's bound on memory, as memory_policy.h decides. It checks
 * more often the less room is left, and not at all while nothing runs. It ends a sandbox with the loss
 * SANDBOX_EVICTED.
 */
#pragma once

#include "common/loop/loop.h"
#include "worker/runtime/runtime.h"

struct memory_watch;

struct memory_figures {
    int64_t bound, used; /* in bytes */
    uint64_t evictions;
};

/* `changed` runs from the loop when a shortage begins or ends. A runtime has one watch at a time. */
struct memory_watch *memory_watch_new(struct runtime *runtime, loop_fn *changed, void *context);

/* Accepts NULL. */
void memory_watch_destroy(struct memory_watch *watch);

/* These three tell what the last check found, and cost nothing. */
bool memory_watch_is_short(const struct memory_watch *watch);
bool memory_watch_is_full(const struct memory_watch *watch); /* until an eviction has freed enough */
int64_t memory_watch_bound(const struct memory_watch *watch);

/* Measures now. */
struct memory_figures memory_watch_figures(const struct memory_watch *watch);

/* For this folder's other files. Each accepts NULL. */

/* A subprocess is starting, or a sandbox has gone. */
void memory_watch_wake(struct memory_watch *watch);

/* An agent has reported a change. */
void memory_watch_check_soon(struct memory_watch *watch);

/* Checks now, unless the bound cannot have been reached since the last check. Any sandbox may be lost. */
void memory_watch_check_if_close(struct memory_watch *watch);
