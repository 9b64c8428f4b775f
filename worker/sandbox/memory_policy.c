#include "worker/sandbox/memory_policy.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    HYSTERESIS_SHARE = 64,
    RELEASE_MS = 2000, /* a destroyed sandbox has given its memory back by then */
    /*
     * Workers that share a host do not know each other. Each evicts once less is left there than this share
     * of what its own largest tenant uses, so the worker with the host's largest tenant is the first.
     */
    HOST_TENANT_SHARE = 4,
    FILL_BYTES_PER_MS = 4 << 20, /* on one core */
};

/* A host that others have filled does not stop a worker whose sandboxes are small beside what is left. */
bool memory_is_short(const struct memory_state *state, bool was_short)
{
    const int64_t used = state->used + (was_short ? state->bound / HYSTERESIS_SHARE : 0);
    const bool host_is_short =
        state->host.size > 0 && state->host.available < MIN(host_memory_reserve(state->host), state->used);
    return state->sandbox_count > 0 && (used >= memory_marks_of(state->bound).shortage || host_is_short);
}

static bool host_is_full(const struct memory_state *state)
{
    return state->host.size > 0 && state->host.available < host_memory_reserve(state->host) / 2;
}

bool memory_needs_ranking(const struct memory_state *state)
{
    return state->used >= memory_marks_of(state->bound).restrain || host_is_full(state);
}

static int by_tenant_then_largest(const void *left, const void *right)
{
    const struct memory_user *a = left, *b = right;
    return strcmp(a->tenant, b->tenant) ?: (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

struct memory_ranking memory_rank(struct memory_user *users, size_t count)
{
    struct memory_ranking ranking = {0};
    qsort(users, count, sizeof *users, by_tenant_then_largest);
    for (size_t first = 0, next = 0; first < count; first = next) {
        int64_t bytes = 0;
        for (; next < count && strcmp(users[next].tenant, users[first].tenant) == 0; next++)
            bytes += users[next].bytes;
        ranking.live_bytes += bytes;
        if (bytes > ranking.tenant_bytes) {
            ranking.victim = &users[first];
            ranking.tenant_bytes = bytes;
        }
    }
    return ranking;
}

bool memory_needs_eviction(const struct memory_state *state, const struct memory_ranking *ranking,
                           double full_for_ms, double since_eviction_ms)
{
    const int64_t mark = memory_marks_of(state->bound).eviction;
    if (!ranking->victim)
        return false;
    if (state->used >= mark && (ranking->live_bytes >= mark || full_for_ms >= RELEASE_MS))
        return true;
    return host_is_full(state) && state->host.available < ranking->tenant_bytes / HOST_TENANT_SHARE &&
           since_eviction_ms >= RELEASE_MS / 4.0;
}

int64_t memory_safe_interval_ms(const struct memory_state *state, int64_t cores)
{
    int64_t room = memory_marks_of(state->bound).eviction - state->used;
    if (state->host.size > 0)
        room = MIN(room, state->host.available - host_memory_reserve(state->host) / 2);
    return MAX(room, 0) / FILL_BYTES_PER_MS / cores;
}
