#include "worker/runtime/engine/spares.h"

#include "common/base/alloc.h"

enum {
    /* A spare keeps the image that its name meant when it was made. */
    SHELF_LIFE_MS = 600000,
};

struct spare {
    TAILQ_ENTRY(spare) link;
    struct spares *spares;
    struct box *box;
    struct trigger *expiry;
};

static struct box *unwrap(struct spare *spare)
{
    struct box *box = spare->box;
    TAILQ_REMOVE(&spare->spares->list, spare, link);
    spare->spares->count--;
    trigger_destroy(spare->expiry);
    free(spare);
    return box;
}

static void discard(void *spare)
{
    box_destroy(unwrap(spare));
}

static void on_settled(void *context)
{
    struct spare *spare = context;
    if (spare->box->state == BOX_FAILED)
        discard(spare);
}

void spares_open(struct spares *spares, struct yard *yard, size_t most)
{
    *spares = (struct spares){.yard = yard, .most = most};
    TAILQ_INIT(&spares->list);
}

void spares_close(struct spares *spares)
{
    for (struct spare *spare = TAILQ_FIRST(&spares->list), *next; spare; spare = next) {
        next = TAILQ_NEXT(spare, link);
        discard(spare);
    }
    for (size_t i = 0; i < SPARES_MEMORY; i++)
        json_decref(spares->recent[i]);
}

struct box *spares_take(struct spares *spares, const json_t *blueprint)
{
    struct spare *spare;
    TAILQ_FOREACH (spare, &spares->list, link)
        if (spare->box->state <= BOX_READY && json_equal(spare->box->blueprint, blueprint))
            return unwrap(spare);
    return NULL;
}

static bool is_recent(const struct spares *spares, const json_t *blueprint)
{
    for (size_t i = 0; i < SPARES_MEMORY; i++)
        if (json_equal(spares->recent[i], blueprint))
            return true;
    return false;
}

/* A job that comes alone, as with `sandq --local run`, is not made to wait for spares to come and go. */
void spares_restock(struct spares *spares, json_t *blueprint, struct resources resources)
{
    bool is_habit = is_recent(spares, blueprint);
    json_t **oldest = &spares->recent[spares->requests++ % SPARES_MEMORY];
    json_decref(*oldest);
    *oldest = json_incref(blueprint);

    for (struct spare *spare = TAILQ_FIRST(&spares->list), *next; spare; spare = next) {
        next = TAILQ_NEXT(spare, link);
        if (!is_recent(spares, spare->box->blueprint))
            discard(spare);
    }
    /* One to replace what was taken and one to grow by, so that a large stock does not start all at once. */
    for (int made = 0; is_habit && made < 2 && spares->count < spares->most; made++) {
        struct spare *spare = NEW(struct spare);
        spare->spares = spares;
        spare->box = box_new(spares->yard, blueprint, resources, false, on_settled, spare);
        spare->expiry = trigger_new(spares->yard->claims.base, discard, spare);
        trigger_after(spare->expiry, SHELF_LIFE_MS);
        TAILQ_INSERT_TAIL(&spares->list, spare, link);
        spares->count++;
    }
}
