/*
 * The blob store holds objects by key, in a folder or an S3 bucket. keys.h makes the keys. Every call blocks,
 * may come from any thread, and gives up soon once `stop` is set.
 *
 * An object appears whole or not at all, and expires `ttl_ms` after it was last put. One that is absent or
 * has expired is -ENOENT; a full store is -ENOSPC.
 */
#pragma once

#include "worker/services/blobs/store/stream.h"

struct blob_store;

struct listed_object {
    const char *key;
    int64_t size;
    bool is_expired;
};

struct store_listing {
    const char *folder; /* a key's start, up to a slash; all that is beneath it is listed */
    int (*on_object)(void *context, const struct listed_object *object, struct error *error);
    void *context;
};

struct blob_store_driver {
    /* The content's digest must be set. */
    int (*put)(struct blob_store *, const char *key, const struct blob_content *, const atomic_bool *stop,
               struct error *);

    /* Gives as much of the range as exists. Returns the size of the whole object. */
    int64_t (*get)(struct blob_store *, const char *key, struct byte_range, struct byte_sink,
                   const atomic_bool *stop, struct error *);

    /* Returns a descriptor. This member is NULL where objects are not files. */
    int (*open)(struct blob_store *, const char *key, int64_t *size, struct error *);

    int (*list)(struct blob_store *, const struct store_listing *, const atomic_bool *stop, struct error *);

    /* A missing object is not an error. remove_expired() keeps an object that has been put again. */
    int (*remove)(struct blob_store *, const char *key, const atomic_bool *stop, struct error *);
    int (*remove_expired)(struct blob_store *, const char *key, const atomic_bool *stop, struct error *);

    void (*close)(struct blob_store *);
};

struct blob_store {
    const struct blob_store_driver *driver;
    int64_t ttl_ms;
};

static inline int store_not_found(struct error *error)
{
    return error_set(error, ENOENT, "it is not in the store, or has expired");
}
