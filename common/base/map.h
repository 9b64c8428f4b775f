/*
 * Objects by text key, on libc's balanced trees. Zeroed is empty. The map owns nothing: an entry is a member
 * of its object, and its key lives as long as it is in the map.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct map_entry {
    const char *key;
    void *object;
};

struct map {
    void *root;
    size_t count;
};

/* False if the key is taken or memory ran out. */
bool map_insert(struct map *map, struct map_entry *entry, const char *key, void *object);

void *map_find(const struct map *map, const char *key);

/* Does nothing for an entry that is not in the map. */
void map_remove(struct map *map, struct map_entry *entry);

/* Returns any object, or NULL if the map is empty. */
void *map_any(const struct map *map);

/* Visits in the order of the keys. `visit` must not change the map. */
void map_each(const struct map *map, void (*visit)(void *object, void *context), void *context);
