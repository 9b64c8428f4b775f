#include "client/lib/source_set.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

enum {
    PAGE_OFFSETS = 4096,
};

struct page {
    struct map_entry in_pages;
    unsigned char bits[PAGE_OFFSETS / CHAR_BIT];
    char key[];
};

void source_set_release(struct source_set *set)
{
    for (struct page *page; (page = map_any(&set->pages)); free(page))
        map_remove(&set->pages, &page->in_pages);
}

static struct page *page_of(struct source_set *set, const struct source *source)
{
    char key[TOPIC_NAME_SIZE + 40];
    size_t size = 1 + (size_t)snprintf(key, sizeof key, "%" PRId32 "/%" PRId64 "/%s", source->partition,
                                       source->offset / PAGE_OFFSETS, source->topic);
    struct page *found = map_find(&set->pages, key);
    if (found)
        return found;
    AUTO_FREE struct page *page = calloc(1, sizeof *page + size);
    return page && map_insert(&set->pages, &page->in_pages, memcpy(page->key, key, size), page)
               ? TAKE_PTR(page)
               : NULL;
}

int source_set_add(struct source_set *set, const struct source *source, struct error *error)
{
    struct page *page = page_of(set, source);
    if (!page)
        return error_no_memory(error);
    unsigned char *byte = &page->bits[source->offset % PAGE_OFFSETS / CHAR_BIT];
    unsigned char bit = (unsigned char)(1U << (source->offset % CHAR_BIT));
    bool is_new = !(*byte & bit);
    *byte |= bit;
    return is_new;
}
