/*
 * One language's cache on the `host` image, such as Go's compiled standard library. It is built once, by the
 * language's own command in a sandbox that never sees a job, and jobs get it read-only.
 */
#pragma once

#include "worker/languages/language.h"
#include "worker/runtime/runtime.h"

#define CACHE_MOUNT_DIR "/run/sandq-cache"

struct cache;

/* Starts to look for it in the store at `root`, or to build it. `root` and `language` outlive it. */
struct cache *cache_new(struct event_base *base, struct runtime *runtime, const char *root,
                        const struct language *language, const char *version);

/* Accepts NULL. */
void cache_destroy(struct cache *cache);

/* Whether it is ready, or has failed. */
bool cache_is_settled(const struct cache *cache);

/* Its folder in a sandbox, or NULL unless it is ready. */
const char *cache_dir(const struct cache *cache);
