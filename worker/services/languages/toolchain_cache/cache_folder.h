/*
 * Where the languages' caches are on the host. Workers may share it.
 *
 *   ROOT/              closed to other users
 *   ROOT/ready/KEY/    a finished cache, never changed again; sandboxes mount `ready`, read-only
 *   ROOT/KEY.partial/  mounted, writable, in the sandbox that fills it
 *   ROOT/KEY.lock      held meanwhile
 *
 * All of these block.
 */
#pragma once

#include "common/base/error.h"
#include "common/config/settings.h"

#define CACHE_STORE_READY "ready"
#define CACHE_STORE_PARTIAL ".partial"

enum cache_claim {
    CLAIM_READY,
    CLAIM_BUSY,  /* another worker is building it */
    CLAIM_TAKEN, /* the partial folder is empty, and the caller's for as long as it holds the lock */
};

/* Makes it in the state folder, else in the user's cache folder. `root` is absolute and the caller's. */
int cache_store_open(const struct settings *settings, char **root, struct error *error);

/* Returns a cache_claim. One that `can_be_refused` is refused where the store has many already. */
int cache_store_claim(const char *root, const char *key, bool can_be_refused, int *lock_fd,
                      struct error *error);

int cache_store_publish(const char *root, const char *key, struct error *error);
