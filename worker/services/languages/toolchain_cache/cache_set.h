#pragma once

#include "worker/runtime/runtime.h"
#include "worker/services/languages/catalog/language.h"

#include <sys/queue.h>

enum {
    CACHE_SET_CANDIDATES = 64,
};

#define CACHE_MOUNT_DIR "/run/sandq-cache"

/* A list of headers that has been seen, and has no cache yet. */
struct cache_candidate {
    const struct language *language;
    char *headers;
    unsigned uses;
};

/* Fill in the first group. */
struct cache_set {
    struct event_base *base;
    struct runtime *runtime;
    const char *root;

    SLIST_HEAD(, cache) caches;
    size_t learnt_count;
    struct cache_candidate candidates[CACHE_SET_CANDIDATES];
};

void cache_set_release(struct cache_set *set);

/* Starts the cache that serves this code, if it is time to. False while the code should wait for it. */
bool cache_set_prepare(struct cache_set *set, const struct language *language, const char *version,
                       struct slice code);

/* That cache's folder in a sandbox, or NULL. */
const char *cache_set_dir(const struct cache_set *set, const struct language *language, struct slice code);
