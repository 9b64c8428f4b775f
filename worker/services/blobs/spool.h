/* A spool is an unnamed temporary file for large content. All of a worker's spools share one budget. */
#pragma once

#include "common/base/cleanup.h"
#include "worker/services/blobs/store/stream.h"

#include <stdint.h>

struct spool_budget {
    const char *folder;
    int64_t max_bytes;
    _Atomic int64_t used_bytes;
};

/* Any thread may use a spool, but only one thread at a time. */
struct spool;

/* The file is made by the first append. The budget must outlive the spool. */
struct spool *spool_new(struct spool_budget *budget);

/* Accepts NULL. */
void spool_destroy(struct spool *spool);
DEFINE_CLEANUP(struct spool *, spool_destroy)

/* -EFBIG if this spool alone would exceed the budget, and -ENOBUFS if other spools have used it up. */
int spool_append(struct spool *spool, struct slice bytes, struct error *error);

/* The descriptor is borrowed, and at offset 0. It is -1 before the first append, which may be empty. */
int spool_fd(const struct spool *spool);

int64_t spool_size(const struct spool *spool);

struct byte_sink spool_sink(struct spool *spool);
struct blob_content spool_content(const struct spool *spool);
