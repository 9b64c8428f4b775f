#include "worker/frontend/stdio/leases.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/protocol/session_key.h"

static void forget_if_unused(struct leases *leases, struct lease *lease)
{
    if (lease->jobs > 0 || lease->epoch != 0 || lease->end != REFUSAL_NONE)
        return;
    map_remove(&leases->by_key, &lease->entry);
    free(lease->key);
    free(lease);
}

void leases_init(struct leases *leases)
{
    *leases = (struct leases){0};
    TAILQ_INIT(&leases->ended);
}

void leases_release(struct leases *leases)
{
    for (struct lease *lease; (lease = map_any(&leases->by_key));) {
        lease->epoch = 0;
        lease_set_end(leases, lease, REFUSAL_NONE);
        forget_if_unused(leases, lease);
    }
}

struct lease *lease_for_job(struct leases *leases, const struct job *job)
{
    char key[SESSION_KEY_SIZE];
    session_key_of(job, key);
    struct lease *lease = map_find(&leases->by_key, key);
    if (!lease) {
        lease = NEW(struct lease);
        lease->key = alloc_string(key);
        alloc_require(map_insert(&leases->by_key, &lease->entry, lease->key, lease));
    }
    lease->jobs++;
    return lease;
}

void lease_drop_job(struct leases *leases, struct lease *lease)
{
    lease->jobs--;
    forget_if_unused(leases, lease);
}

void lease_set_end(struct leases *leases, struct lease *lease, enum refusal end)
{
    if (lease->end != REFUSAL_NONE)
        TAILQ_REMOVE(&leases->ended, lease, ended_link);
    lease->end = end;
    lease->ended_at_ms = clock_monotonic_ms();
    if (end != REFUSAL_NONE)
        TAILQ_INSERT_TAIL(&leases->ended, lease, ended_link);
}

void lease_begin(struct leases *leases, struct lease *lease)
{
    lease->epoch = ++leases->last_epoch;
    leases->live++;
}

void lease_end(struct leases *leases, struct lease *lease, enum refusal end)
{
    leases->live -= lease->epoch != 0;
    lease->epoch = 0;
    if (end != REFUSAL_NONE)
        lease_set_end(leases, lease, end);
}

void leases_forget_old_ends(struct leases *leases, double now_ms)
{
    for (struct lease *lease = TAILQ_FIRST(&leases->ended), *next; lease; lease = next) {
        if (now_ms - lease->ended_at_ms < (double)SESSION_END_KEPT_MS)
            break;
        next = TAILQ_NEXT(lease, ended_link);
        lease_set_end(leases, lease, REFUSAL_NONE);
        forget_if_unused(leases, lease);
    }
}
