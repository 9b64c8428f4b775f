/*
 * Watches all the Sentinels of a master. A master that was replaced goes on taking writes until a Sentinel
 * reaches it, so its own answers cannot show a failover.
 */
#pragma once

#include "common/loop/loop.h"
#include "common/redis/discovery.h"

enum {
    MAX_SENTINELS = MAX_SEEDS,
    SENTINEL_DESCRIPTORS = 2, /* for each one: questions, and events */
};

struct sentinels;

/* `address` and `hooks` outlive the watcher. */
struct sentinels *sentinels_new(struct event_base *base, const struct redis_address *address,
                                const struct discovery_hooks *hooks, void *context);

/* Accepts NULL. */
void sentinels_destroy(struct sentinels *sentinels);

/* Calls `found` or `failed` soon, or as soon as the Sentinels have first answered. */
void sentinels_find_master(struct sentinels *sentinels);

/* Notes whether the master that was found turned out to be usable. */
void sentinels_note_attempt(struct sentinels *sentinels, bool succeeded);
