#include "worker/executor/parts.h"

#include "common/alloc/alloc.h"
#include "common/base/cleanup.h"

struct part {
    SLIST_ENTRY(part) link;
    const struct part_kind *kind;
    max_align_t state[];
};

void *parts_find(const struct parts *parts, const struct part_kind *kind)
{
    for (struct part *part = SLIST_FIRST(parts); part; part = SLIST_NEXT(part, link))
        if (part->kind == kind)
            return part->state;
    return NULL;
}

void *parts_get(struct parts *parts, const struct part_kind *kind)
{
    void *state = parts_find(parts, kind);
    if (state)
        return state;
    struct part *part = alloc_zeroed(1, sizeof *part + kind->size);
    part->kind = kind;
    SLIST_INSERT_HEAD(parts, part, link);
    return part->state;
}

void parts_release(struct parts *parts)
{
    while (!SLIST_EMPTY(parts)) {
        AUTO_FREE struct part *part = SLIST_FIRST(parts);
        SLIST_REMOVE_HEAD(parts, link);
        if (part->kind->release)
            part->kind->release(part->state);
    }
}
