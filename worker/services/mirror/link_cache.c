#include "worker/services/mirror/link_cache.h"

#include "common/alloc/alloc.h"

struct cached_link {
    struct package_link link;
    struct map_entry entry;
    TAILQ_ENTRY(cached_link) age;
    double expires_ms;
    size_t bytes;
    char text[]; /* the key, and then the URL */
};

void link_cache_init(struct link_cache *cache)
{
    *cache = (struct link_cache){0};
    TAILQ_INIT(&cache->by_age);
}

static void forget(struct link_cache *cache, struct cached_link *cached)
{
    map_remove(&cache->by_key, &cached->entry);
    TAILQ_REMOVE(&cache->by_age, cached, age);
    cache->bytes -= cached->bytes;
    free(cached);
}

static void shrink_to(struct link_cache *cache, size_t bytes)
{
    for (struct cached_link *oldest = TAILQ_FIRST(&cache->by_age), *next; oldest && cache->bytes > bytes;
         oldest = next) {
        next = TAILQ_NEXT(oldest, age);
        forget(cache, oldest);
    }
}

void link_cache_release(struct link_cache *cache)
{
    shrink_to(cache, 0);
}

void link_cache_add(struct link_cache *cache, const char *files_url, const struct package_link *link,
                    double now_ms)
{
    size_t bytes =
        sizeof(struct cached_link) + strlen(files_url) + strlen(link->file) + strlen(link->url) + 2;
    struct cached_link *cached = alloc_zeroed(1, bytes);
    char *file = stpcpy(cached->text, files_url), *url = stpcpy(file, link->file) + 1;
    stpcpy(url, link->url);
    cached->link = (struct package_link){file, url, link->has_metadata};
    cached->expires_ms = now_ms + LINK_CACHE_KEEP_MS;
    cached->bytes = bytes;

    struct cached_link *earlier = map_find(&cache->by_key, cached->text);
    if (earlier)
        forget(cache, earlier);
    alloc_require(map_insert(&cache->by_key, &cached->entry, cached->text, cached));
    TAILQ_INSERT_TAIL(&cache->by_age, cached, age);
    cache->bytes += bytes;
    shrink_to(cache, LINK_CACHE_MAX_BYTES);
}

const struct package_link *link_cache_find(const struct link_cache *cache, const char *files_url,
                                           const char *file, double now_ms)
{
    AUTO_FREE char *key = alloc_printf("%s%s", files_url, file);
    const struct cached_link *cached = map_find(&cache->by_key, key);
    return cached && now_ms < cached->expires_ms ? &cached->link : NULL;
}
