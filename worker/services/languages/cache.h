/*
 * One language's cache on the `host` image, such as Go's compiled standard library. It is built once, by the
 * language's own command in a sandbox that never sees a job, and jobs get it read-only.
 */
#pragma once

#include "worker/runtime/runtime.h"
#include "worker/services/languages/language.h"

#define CACHE_MOUNT_DIR "/run/sandq-cache"

struct cache;

struct cache_recipe {
    const struct language *language;
    const char *version;
    char *headers;  /* NULL, or the standard input of the command */
    bool is_learnt; /* jobs chose it, so it is built only while the store has room */
};

/* Starts to look for it in the store at `root`, or to build it. `root`, the language and the headers outlive
 * it. */
struct cache *cache_new(struct event_base *base, struct runtime *runtime, const char *root,
                        const struct cache_recipe *recipe);

/* Accepts NULL. */
void cache_destroy(struct cache *cache);

/* Whether it is ready, or has failed. */
bool cache_is_settled(const struct cache *cache);

/* Its folder in a sandbox, or NULL unless it is ready. */
const char *cache_dir(const struct cache *cache);
