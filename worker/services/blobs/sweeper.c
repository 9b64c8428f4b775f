#include "worker/services/blobs/sweeper.h"

#include "common/log/log.h"
#include "worker/services/blobs/store/keys.h"

#include <sys/param.h>

enum {
    FIRST_PASS_MS = 60000,
    MIN_PERIOD_MS = 500,
    MAX_PERIOD_MS = 3600000,
    PASSES_PER_TTL = 4,
};

struct sweeper {
    struct background_op op;
    struct blob_store *store;
    struct trigger *due;
    bool has_begun, was_failing;
    struct error failure; /* the last of this pass; its number is 0 if none */
};

/* An object that cannot be deleted does not stop the pass. */
static int on_object(void *context, const struct listed_object *object, UNUSED struct error *error)
{
    struct sweeper *sweeper = context;
    struct blob_store *store = sweeper->store;
    struct error failure;
    if (object->is_expired && key_is_ours(object->key) &&
        store->driver->remove_expired(store, object->key, &sweeper->op.stop, &failure) < 0)
        sweeper->failure = failure;
    return 0;
}

static void delete_expired(struct background_op *op)
{
    struct sweeper *sweeper = (struct sweeper *)op;
    struct error failure;
    sweeper->failure.number = 0;
    const struct store_listing everything = {KEY_ROOT, on_object, sweeper};
    if (sweeper->store->driver->list(sweeper->store, &everything, &op->stop, &failure) < 0)
        sweeper->failure = failure;
}

static int64_t period_ms(const struct blob_store *store)
{
    return MAX(MIN(store->ttl_ms / PASSES_PER_TTL, MAX_PERIOD_MS), MIN_PERIOD_MS);
}

static void on_pass_done(void *context)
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
    background_op_run(&sweeper->op);
}

struct sweeper *expiry_new(struct background_ops *ops, struct blob_store *store)
{
    static const struct background_op_kind kind = {.size = sizeof(struct sweeper), .work = delete_expired};
    struct sweeper *sweeper = background_op_new(ops, &kind);
    sweeper->store = store;
    sweeper->due = trigger_new(ops->base, on_due, sweeper);
    background_op_await(&sweeper->op, on_pass_done, sweeper);
    trigger_after(sweeper->due, MIN(period_ms(store), FIRST_PASS_MS));
    return sweeper;
}

void expiry_destroy(struct sweeper *sweeper)
{
    if (!sweeper)
        return;
    trigger_destroy(sweeper->due);
    background_op_destroy(&sweeper->op);
}

void sweeper_note_use(struct sweeper *sweeper)
{
    if (!sweeper->has_begun)
        trigger_after(sweeper->due, 0);
}
