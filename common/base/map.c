#include "common/base/map.h"

#include <search.h>
#include <string.h>

struct map_walk {
    void (*visit)(void *object, void *context);
    void *context;
};

static int compare(const void *a, const void *b)
{
    return strcmp(((const struct map_entry *)a)->key, ((const struct map_entry *)b)->key);
}

/* POSIX promises that a tree's node starts with the pointer that was inserted. */
static struct map_entry *entry_of(const void *node)
{
    return node ? *(struct map_entry *const *)node : NULL;
}

bool map_insert(struct map *map, struct map_entry *entry, const char *key, void *object)
{
    *entry = (struct map_entry){key, object};
    if (entry_of(tsearch(entry, &map->root, compare)) != entry)
        return false;
    map->count++;
    return true;
}

void *map_find(const struct map *map, const char *key)
{
    struct map_entry *entry = entry_of(tfind(&(struct map_entry){.key = key}, &map->root, compare));
    return entry ? entry->object : NULL;
}

void map_remove(struct map *map, struct map_entry *entry)
{
    if (!entry->key || entry_of(tfind(entry, &map->root, compare)) != entry)
        return;
    tdelete(entry, &map->root, compare);
    map->count--;
}

void *map_any(const struct map *map)
{
    return map->root ? entry_of(map->root)->object : NULL;
}

static void visit_node(const void *node, VISIT order, void *context)
{
    const struct map_walk *walk = context;
    if (order == postorder || order == leaf)
        walk->visit(entry_of(node)->object, walk->context);
}

void map_each(const struct map *map, void (*visit)(void *object, void *context), void *context)
{
    twalk_r(map->root, visit_node, &(struct map_walk){visit, context});
}
