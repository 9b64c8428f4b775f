/* The caches that a worker has: one for a language, or one for each list of leading headers that is common.
 */
#pragma once

#include "worker/services/languages/cache.h"

enum {
    CACHE_SET_CANDIDATES = 64,
};

struct cache_slot {
    const struct language *language;
    char *headers; /* or NULL */
    unsigned uses;
    struct cache *cache; /* NULL while it is only a candidate */
};

/* Fill in the first group. */
struct cache_set {
    struct event_base *base;
    struct runtime *runtime;
    const char *root;

    struct cache_slot *slots;
    size_t count, learnt_count;
    struct cache_slot candidates[CACHE_SET_CANDIDATES];
};

void cache_set_release(struct cache_set *set);

/* Starts the cache that serves this code, if it is time to. False while the code should wait for it. */
bool cache_set_prepare(struct cache_set *set, const struct language *language, const char *version,
                       struct slice code);

/* That cache's folder in a sandbox, or NULL. */
const char *cache_set_dir(const struct cache_set *set, const struct language *language, struct slice code);
