#include "worker/runtime/driver/spares.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"

#include <sys/param.h>

enum {
    /* One replaces the spare that was taken and one is growth, so that many never start together. */
    MOST_AT_ONCE = 2,
};

struct spare {
    TAILQ_ENTRY(spare) link;
    struct spares *spares;
    char *key;
    void *sandbox;
    struct trigger *expiry;
};

static void *unwrap(struct spare *spare)
{
    void *sandbox = spare->sandbox;
    TAILQ_REMOVE(&spare->spares->list, spare, link);
    spare->spares->count--;
    trigger_destroy(spare->expiry);
    free(spare->key);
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

static void discard_if(struct spares *spares, bool (*matches)(const struct spare *spare))
{
    for (struct spare *spare = TAILQ_FIRST(&spares->list), *next; spare; spare = next) {
        next = TAILQ_NEXT(spare, link);
        if (!matches || matches(spare))
            discard(spare);
    }
}

void spares_close(struct spares *spares)
{
    discard_if(spares, NULL);
    for (size_t i = 0; i < SPARES_RECENT; i++)
        free(spares->recent[i].key);
}

void *spares_take(struct spares *spares, const char *key)
{
    for (struct spare *spare = TAILQ_FIRST(&spares->list), *next; spare; spare = next) {
        next = TAILQ_NEXT(spare, link);
        if (strcmp(spare->key, key) != 0)
            continue;
        if (spares->kind->is_usable(spare->sandbox))
            return unwrap(spare);
        discard(spare);
    }
    return NULL;
}

static bool is_recent(const struct spares *spares, const char *key)
{
    double since_ms = clock_monotonic_ms() - (double)spares->kind->max_idle_ms;
    for (size_t i = 0; i < SPARES_RECENT; i++)
        if (spares->recent[i].key && spares->recent[i].at_ms > since_ms &&
            strcmp(spares->recent[i].key, key) == 0)
            return true;
    return false;
}

static bool is_stale(const struct spare *spare)
{
    return !is_recent(spare->spares, spare->key);
}

/* A first request makes no spares, so that a single job, as of `sandq --local run`, never waits for them. */
size_t spares_note_request(struct spares *spares, const char *key)
{
    bool is_repeat = is_recent(spares, key);
    size_t oldest = spares->requests++ % SPARES_RECENT;
    free(spares->recent[oldest].key);
    spares->recent[oldest].key = alloc_string(key);
    spares->recent[oldest].at_ms = clock_monotonic_ms();
    discard_if(spares, is_stale);
    return is_repeat ? MIN(spares->most - spares->count, (size_t)MOST_AT_ONCE) : 0;
}

void spares_add(struct spares *spares, const char *key, void *sandbox)
{
    struct spare *spare = NEW(struct spare);
    *spare = (struct spare){.spares = spares, .key = alloc_string(key), .sandbox = sandbox};
    spare->expiry = trigger_new(spares->base, discard, spare);
    trigger_after(spare->expiry, spares->kind->max_idle_ms);
    TAILQ_INSERT_TAIL(&spares->list, spare, link);
    spares->count++;
}

static bool has_failed(const struct spare *spare)
{
    return !spare->spares->kind->is_usable(spare->sandbox);
}

void spares_discard_failed(struct spares *spares)
{
    discard_if(spares, has_failed);
}
