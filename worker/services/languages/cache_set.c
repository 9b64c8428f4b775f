/*
 * Batches of programs tend to start with the same #include lines. A list that keeps coming is learnt: it is
 * built in the background, and no job waits for it.
 */
#include "worker/services/languages/cache_set.h"

#include "common/alloc/alloc.h"
#include "worker/services/languages/leading_headers.h"

enum {
    USES_TO_LEARN = 4,
    MAX_LEARNT = 8,
};

static bool serves(const struct cache_slot *slot, const struct language *language, const char *headers)
{
    return slot->language == language && slice_equal(slice_of(slot->headers), slice_of(headers));
}

static struct cache *find(const struct cache_set *set, const struct language *language, const char *headers)
{
    for (size_t i = 0; i < set->count; i++)
        if (serves(&set->slots[i], language, headers))
            return set->slots[i].cache;
    return NULL;
}

/* Returns how often it has come. A new one takes the place of the rarest. */
static unsigned count_use(struct cache_set *set, const struct language *language, const char *headers)
{
    struct cache_slot *rarest = set->candidates;
    for (struct cache_slot *slot = set->candidates; slot < set->candidates + CACHE_SET_CANDIDATES; slot++) {
        if (serves(slot, language, headers))
            return ++slot->uses;
        if (slot->uses < rarest->uses)
            rarest = slot;
    }
    free(rarest->headers);
    *rarest = (struct cache_slot){language, alloc_string(headers), 1, NULL};
    return 1;
}

/* Takes the recipe's headers. */
static struct cache *add(struct cache_set *set, const struct cache_recipe *recipe)
{
    set->slots = alloc_checked(reallocarray(set->slots, set->count + 1, sizeof *set->slots));
    set->learnt_count += recipe->is_learnt;
    struct cache *cache = cache_new(set->base, set->runtime, set->root, recipe);
    set->slots[set->count++] = (struct cache_slot){recipe->language, recipe->headers, 0, cache};
    return cache;
}

bool cache_set_prepare(struct cache_set *set, const struct language *language, const char *version,
                       struct slice code)
{
    AUTO_FREE char *headers = language->caches_headers ? leading_headers_of(code) : NULL;
    if (language->caches_headers && !headers)
        return true;
    bool is_learnt = headers && strcmp(headers, ALL_HEADERS) != 0;
    struct cache *cache = find(set, language, headers);
    if (!cache && (!is_learnt ||
                   (set->learnt_count < MAX_LEARNT && count_use(set, language, headers) >= USES_TO_LEARN)))
        cache = add(set, &(struct cache_recipe){language, version, TAKE_PTR(headers), is_learnt});
    return is_learnt || cache_is_settled(cache);
}

const char *cache_set_dir(const struct cache_set *set, const struct language *language, struct slice code)
{
    AUTO_FREE char *headers = language->caches_headers ? leading_headers_of(code) : NULL;
    const struct cache *cache = find(set, language, headers);
    return cache ? cache_dir(cache) : NULL;
}

void cache_set_release(struct cache_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        cache_destroy(set->slots[i].cache);
        free(set->slots[i].headers);
    }
    free(set->slots);
    for (size_t i = 0; i < CACHE_SET_CANDIDATES; i++)
        free(set->candidates[i].headers);
}
