#include "worker/runtime/driver/spares.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"

#include <sys/param.h>

enum {
    /* One to replace what was taken and one to grow by, so that a large stock does not start all at once. */
    MOST_AT_ONCE = 2,
};

struct spare {
    TAILQ_ENTRY(spare) link;
    struct spares *spares;
    char *design;
    void *sandbox;
    struct trigger *expiry;
};

static void *unwrap(struct spare *spare)
{
    void *sandbox = spare->sandbox;
    TAILQ_REMOVE(&spare->spares->list, spare, link);
    spare->spares->count--;
    trigger_destroy(spare->expiry);
    free(spare->design);
    free(spare);
    return sandbox;
}

static void discard(void *context)
{
    struct spare *spare = context;
    const struct spare_kind *kind = spare->spares->kind;
    kind->discard(unwrap(spare));
}

void spares_open(struct spares *spares, struct event_base *base, const struct spare_kind *kind, size_t most)
{
    *spares = (struct spares){.base = base, .kind = kind, .most = most};
    TAILQ_INIT(&spares->list);
}

void spares_close(struct spares *spares)
{
    for (struct spare *spare = TAILQ_FIRST(&spares->list), *next; spare; spare = next) {
        next = TAILQ_NEXT(spare, link);
        discard(spare);
    }
    for (size_t i = 0; i < SPARES_MEMORY; i++)
        free(spares->recent[i].design);
}

void *spares_take(struct spares *spares, const char *design)
{
    for (struct spare *spare = TAILQ_FIRST(&spares->list), *next; spare; spare = next) {
        next = TAILQ_NEXT(spare, link);
        if (strcmp(spare->design, design) != 0)
            continue;
        if (spares->kind->is_sound(spare->sandbox))
            return unwrap(spare);
        discard(spare);
    }
    return NULL;
}

static bool is_recent(const struct spares *spares, const char *design)
{
    double since_ms = clock_monotonic_ms() - (double)spares->kind->shelf_life_ms;
    for (size_t i = 0; i < SPARES_MEMORY; i++)
        if (spares->recent[i].design && spares->recent[i].at_ms > since_ms &&
            strcmp(spares->recent[i].design, design) == 0)
            return true;
    return false;
}

/* A job that comes alone, as with `sandq --local run`, is not made to wait for spares to come and go. */
size_t spares_note_request(struct spares *spares, const char *design)
{
    bool is_habit = is_recent(spares, design);
    size_t oldest = spares->requests++ % SPARES_MEMORY;
    free(spares->recent[oldest].design);
    spares->recent[oldest].design = alloc_string(design);
    spares->recent[oldest].at_ms = clock_monotonic_ms();

    for (struct spare *spare = TAILQ_FIRST(&spares->list), *next; spare; spare = next) {
        next = TAILQ_NEXT(spare, link);
        if (!is_recent(spares, spare->design))
            discard(spare);
    }
    return is_habit ? MIN(spares->most - spares->count, (size_t)MOST_AT_ONCE) : 0;
}

void spares_add(struct spares *spares, const char *design, void *sandbox)
{
    struct spare *spare = NEW(struct spare);
    *spare = (struct spare){.spares = spares, .design = alloc_string(design), .sandbox = sandbox};
    spare->expiry = trigger_new(spares->base, discard, spare);
    trigger_after(spare->expiry, spares->kind->shelf_life_ms);
    TAILQ_INSERT_TAIL(&spares->list, spare, link);
    spares->count++;
}

void spares_weed(struct spares *spares)
{
    for (struct spare *spare = TAILQ_FIRST(&spares->list), *next; spare; spare = next) {
        next = TAILQ_NEXT(spare, link);
        if (!spares->kind->is_sound(spare->sandbox))
            discard(spare);
    }
}
