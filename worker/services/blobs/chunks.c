#include "worker/services/blobs/chunks.h"

#include "common/alloc/alloc.h"

#include <stdlib.h>

enum {
    GROWTH = 256,
};

void chunks_add(struct chunks *chunks, struct chunk chunk)
{
    if (chunks->count % GROWTH == 0)
        chunks->items = alloc_checked(reallocarray(chunks->items, chunks->count + GROWTH, sizeof chunk));
    chunks->items[chunks->count++] = chunk;
}

void chunks_release(struct chunks *chunks)
{
    free(chunks->items);
    *chunks = (struct chunks){0};
}

static int compare_offsets(const void *first, const void *second)
{
    const struct chunk *a = first, *b = second;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

int64_t chunks_link(struct chunks *chunks, int64_t end, struct chunks *chain)
{
    if (chunks->count > 0)
        qsort(chunks->items, chunks->count, sizeof *chunks->items, compare_offsets);
    int64_t reach = 0;
    for (size_t i = 0; i < chunks->count && reach < end; i++) {
        if (chunks->items[i].offset == reach) {
            chunks_add(chain, chunks->items[i]);
            reach += chunks->items[i].size;
        }
    }
    return reach;
}
