/*
 * Objects by key, in a folder or a bucket. Keys are layout.h's. Every call blocks, may come from any thread,
 * and gives up soon once `stop` is set.
 *
 * An object appears whole or not at all, and expires `ttl_ms` after it was last put. One that is absent or
 * has expired is -ENOENT; a full store is -ENOSPC.
 */
#pragma once

#include "worker/services/blobs/store/stream.h"

struct store;

struct listed_object {
    const char *key;
    int64_t size;
    bool is_expired;
};

struct listing {
    const char *folder; /* a key's start, up to a slash; all that is beneath it is listed */
    int (*visit)(void *context, const struct listed_object *object, struct error *error);
    void *context;
};

struct store_driver {
    /* The payload has its digest. */
    int (*put)(struct store *, const char *key, const struct payload *, const atomic_bool *stop,
               struct error *);

    /* Gives as much of the range as there is. Returns the size of the whole. */
    int64_t (*get)(struct store *, const char *key, struct range, struct sink, const atomic_bool *stop,
                   struct error *);

    /* Returns a descriptor. NULL where objects are no files. */
    int (*open)(struct store *, const char *key, int64_t *size, struct error *);

    int (*list)(struct store *, const struct listing *, const atomic_bool *stop, struct error *);

    /* An object that is not there is fine. The second spares one that has been put again. */
    int (*remove)(struct store *, const char *key, const atomic_bool *stop, struct error *);
    int (*remove_expired)(struct store *, const char *key, const atomic_bool *stop, struct error *);

    void (*close)(struct store *);
};

struct store {
    const struct store_driver *driver;
    int64_t ttl_ms;
};

static inline int store_lacks(struct error *error)
{
    return error_set(error, ENOENT, "it is not in the store, or has expired");
}
