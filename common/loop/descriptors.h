/*
 * The process's file descriptors. Each use that others can multiply has a share of them, so that none can
 * leave the rest without. The limit belongs to the process, and so do the shares. Only the loop's thread may
 * use them.
 */
#pragma once

#include "common/base/error.h"

#include <stdbool.h>
#include <stdint.h>

enum descriptor_share {
    SHARE_HTTP,      /* connections to --http */
    SHARE_ENDPOINTS, /* connections to --endpoints */
    SHARE_OUTBOUND,  /* connections that the worker makes for sandboxes */
    SHARE_LOOKUPS,   /* names that are being looked up */
    SHARE_TRANSFERS, /* uses of a blob store or a URL */
    SHARE_COUNT,
};

/* Raises the soft limit to the hard one, and returns it. */
int64_t descriptors_raise_limit(void);

/* Fails with EMFILE, and a message that names the limit, unless `count` more can be opened now. */
int descriptors_check_free(int64_t count, struct error *error);

/* How many of its kind may exist at once. Until it is lowered, that is the bound of docs/bounds.md. */
int64_t descriptor_share_size(enum descriptor_share share);
void descriptor_share_lower(enum descriptor_share share, int64_t size);

/* Counts one more, unless the share is used up. */
bool descriptor_share_take(enum descriptor_share share);
void descriptor_share_give_back(enum descriptor_share share);
