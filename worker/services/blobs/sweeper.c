#include "worker/services/blobs/sweeper.h"

#include "common/log/log.h"
#include "worker/services/blobs/store/keys.h"

#include <sys/param.h>

enum {
    FIRST_SWEEP_MS = 60000,
    MIN_PERIOD_MS = 500,
    MAX_PERIOD_MS = 3600000,
    SWEEPS_A_LIFETIME = 4,
};

struct sweeper {
    struct background_op background_op;
    struct store *store;
    struct trigger *due;
    bool has_begun, was_failing;
    struct error failure; /* the sweep's last; its number is 0 if there was none */
};

/* One object that cannot be deleted does not keep the rest. */
static int visit(void *context, const struct listed_object *object, UNUSED struct error *error)
{
    struct sweeper *sweeper = context;
    struct store *store = sweeper->store;
    struct error failure;
    if (object->is_expired && key_is_ours(object->key) &&
        store->driver->remove_expired(store, object->key, &sweeper->background_op.stop, &failure) < 0)
        sweeper->failure = failure;
    return 0;
}

static void sweep(struct background_op *background_op)
{
    struct sweeper *sweeper = (struct sweeper *)background_op;
    struct error failure;
    sweeper->failure.number = 0;
    const struct listing everything = {LAYOUT_ROOT, visit, sweeper};
    if (sweeper->store->driver->list(sweeper->store, &everything, &background_op->stop, &failure) < 0)
        sweeper->failure = failure;
}

static int64_t period_ms(const struct store *store)
{
    return MAX(MIN(store->ttl_ms / SWEEPS_A_LIFETIME, MAX_PERIOD_MS), MIN_PERIOD_MS);
}

static void on_swept(void *context)
{
    struct sweeper *sweeper = context;
    bool is_failing = sweeper->failure.number != 0;
    if (!TAKE_AND_LEAVE(sweeper->was_failing, is_failing) && is_failing)
        log_warning("expired blobs are not being deleted: %s", sweeper->failure.message);
    trigger_after(sweeper->due, period_ms(sweeper->store));
}

static void on_due(void *context)
{
    struct sweeper *sweeper = context;
    sweeper->has_begun = true;
    background_op_run(&sweeper->background_op);
}

struct sweeper *sweeper_new(struct background_ops *background_ops, struct store *store)
{
    static const struct background_op_kind kind = {.size = sizeof(struct sweeper), .work = sweep};
    struct sweeper *sweeper = background_op_new(background_ops, &kind);
    sweeper->store = store;
    sweeper->due = trigger_new(background_ops->base, on_due, sweeper);
    background_op_await(&sweeper->background_op, on_swept, sweeper);
    trigger_after(sweeper->due, MIN(period_ms(store), FIRST_SWEEP_MS));
    return sweeper;
}

void sweeper_destroy(struct sweeper *sweeper)
{
    if (!sweeper)
        return;
    trigger_destroy(sweeper->due);
    background_op_destroy(&sweeper->background_op);
}

void sweeper_note_use(struct sweeper *sweeper)
{
    if (!sweeper->has_begun)
        trigger_after(sweeper->due, 0);
}
