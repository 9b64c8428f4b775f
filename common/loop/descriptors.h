/*
 * Shares of the process's file descriptors. Each use that clients or jobs can multiply has a share, so that
 * none can take all. The shares are global, as the limit is, and only the loop's thread may use them.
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

/* How many of the kind may exist at once. It starts at the bound in docs/reference/bounds.md. */
int64_t descriptor_share_size(enum descriptor_share share);
void descriptor_share_lower(enum descriptor_share share, int64_t size);

/* Counts one more, unless the share is used up. */
bool descriptor_share_take(enum descriptor_share share);
void descriptor_share_give_back(enum descriptor_share share);
