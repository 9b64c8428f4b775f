/* Nameless files that hold large content on its way through the worker, within one budget for all. */
#pragma once

#include "common/base/cleanup.h"
#include "worker/services/blobs/store/stream.h"

#include <stdint.h>

struct spool_room {
    const char *folder;
    int64_t max_bytes;
    _Atomic int64_t used_bytes;
};

/* Any thread may use one, but only one at a time. */
struct spool;

/* Its file is made by the first append. The room must outlive it. */
struct spool *spool_new(struct spool_room *room);

/* Accepts NULL. */
void spool_destroy(struct spool *spool);
DEFINE_CLEANUP(struct spool *, spool_destroy)

/* -EFBIG if it alone would pass the budget, and -ENOBUFS if others have taken the room. */
int spool_append(struct spool *spool, struct slice bytes, struct error *error);

/* Borrowed, and at offset 0. It is -1 until something, if only nothing, has been appended. */
int spool_fd(const struct spool *spool);

int64_t spool_size(const struct spool *spool);

struct sink spool_sink(struct spool *spool);
struct payload spool_payload(const struct spool *spool);
