/*
 * A worker's toolchain caches on the `host` image, such as Go's compiled standard library. A language has
 * one, or one for each common list of leading headers. Each is built once, by the language's own command in a
 * sandbox that never sees a job, and jobs get it read-only.
 */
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

/* Set the first three members, and zero the rest. */
struct cache_set {
    struct event_base *base;
    struct runtime *runtime;
    const char *root;

    SLIST_HEAD(, toolchain_cache) caches;
    size_t learnt_count;
    struct cache_candidate candidates[CACHE_SET_CANDIDATES];
};

void cache_set_release(struct cache_set *set);

/* Starts building the cache for this code, if it is due. False while the code should wait for it. */
bool cache_set_prepare(struct cache_set *set, const struct language *language, const char *version,
                       struct slice code);

/* The folder, in a sandbox, of the cache for this code. NULL unless it is ready. */
const char *cache_set_dir(const struct cache_set *set, const struct language *language, struct slice code);
