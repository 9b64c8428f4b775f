/* Decides, as pure functions, what a worker does about the memory that its sandboxes use. In bytes. */
#pragma once

#include "worker/runtime/driver/memory_bound.h"

#include <stddef.h>

struct memory_state {
    int64_t bound, used;
    struct host_memory host;
    size_t sandbox_count;
};

/* One sandbox. */
struct memory_user {
    const char *tenant;
    int64_t bytes;
    void *sandbox;
};

/* What a look at every sandbox has found. */
struct memory_ranking {
    const struct memory_user *victim; /* the largest sandbox of the tenant that uses the most, or NULL */
    int64_t tenant_bytes;             /* that tenant's */
    int64_t live_bytes;               /* all but what destroyed sandboxes have yet to give back */
};

/* Whether the worker should take no new session or stateless job. One without a sandbox always may. */
bool memory_is_short(const struct memory_state *state, bool was_short);

/* Whether it matters who uses the memory. Finding that out costs a reading for each active sandbox. */
bool memory_needs_ranking(const struct memory_state *state);

/* Reorders `users`. */
struct memory_ranking memory_rank(struct memory_user *users, size_t count);

/* `full_for_ms` is how long the memory has been past the mark, since the last eviction at the earliest. */
bool memory_needs_eviction(const struct memory_state *state, const struct memory_ranking *ranking,
                           double full_for_ms, double since_eviction_ms);

/* How long the next check can wait, if programs on every core allocate as fast as they can. */
int64_t memory_safe_interval_ms(const struct memory_state *state, int64_t cores);
