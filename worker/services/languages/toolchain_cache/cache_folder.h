/*
 * The folder on the host that holds the toolchain caches. Workers may share it.
 *
 *   ROOT/              closed to other users
 *   ROOT/ready/KEY/    a finished cache, never changed again; sandboxes mount `ready`, read-only
 *   ROOT/KEY.partial/  mounted, writable, in the sandbox that fills it
 *   ROOT/KEY.lock      locked while that is filled
 *
 * Every call blocks.
 */
#pragma once

#include "common/base/error.h"
#include "common/config/settings.h"

#define CACHE_FOLDER_READY "ready"
#define CACHE_FOLDER_PARTIAL ".partial"

enum cache_lock_state {
    LOCK_NOT_NEEDED,
    LOCK_BUSY,  /* another worker is building it */
    LOCK_TAKEN, /* the partial folder is empty, and the caller's for as long as it holds the lock */
};

/* Makes the root in the state folder, or else in the user's cache folder. The caller frees `root`. */
int cache_folder_open(const struct settings *settings, char **root, struct error *error);

/* Returns a cache_lock_state. With `can_be_refused`, it fails if the folder has too many caches. */
int cache_folder_lock(const char *root, const char *key, bool can_be_refused, int *lock_fd,
                      struct error *error);

int cache_folder_publish(const char *root, const char *key, struct error *error);
