/* Where the files of recently read pages are, so that a request for a file need not read its page again. */
#pragma once

#include "common/base/map.h"
#include "worker/services/mirror/page_rewriter.h"

#include <sys/queue.h>

enum {
    LINK_CACHE_MAX_BYTES = 32 << 20,
    LINK_CACHE_KEEP_MS = 300000, /* a link may be signed, and valid only for a while */
};

struct link_cache {
    struct map by_key;
    TAILQ_HEAD(, cached_link) by_age;
    size_t bytes;
};

void link_cache_init(struct link_cache *cache);
void link_cache_release(struct link_cache *cache);

/* Copies the link, and replaces an earlier link of its name. The oldest are dropped at the bound. */
void link_cache_add(struct link_cache *cache, const char *files_url, const struct package_link *link,
                    double now_ms);

/* NULL, or a link that is valid until the cache next changes. */
const struct package_link *link_cache_find(const struct link_cache *cache, const char *files_url,
                                           const char *file, double now_ms);
