#include "worker/services/languages/compile_cache.h"

#include "common/alloc/alloc.h"

enum {
    ENTRY_SHARE = 8, /* so that one program cannot push out all others */
};

struct program_entry {
    struct map_entry in_map;
    TAILQ_ENTRY(program_entry) link;
    char *key;
    size_t size;
    struct built_program program;
};

void compile_cache_init(struct compile_cache *cache, size_t max_bytes)
{
    *cache = (struct compile_cache){.max_bytes = max_bytes};
    TAILQ_INIT(&cache->by_use);
}

static void drop_oldest(struct compile_cache *cache)
{
    struct program_entry *entry = TAILQ_FIRST(&cache->by_use);
    TAILQ_REMOVE(&cache->by_use, entry, link);
    map_remove(&cache->entries, &entry->in_map);
    cache->used_bytes -= entry->size;
    free((char *)entry->program.archive.data);
    output_release(&entry->program.out);
    output_release(&entry->program.err);
    free(entry->key);
    free(entry);
}

void compile_cache_release(struct compile_cache *cache)
{
    while (cache->used_bytes > 0)
        drop_oldest(cache);
}

size_t compile_cache_entry_bytes(const struct compile_cache *cache)
{
    return cache->max_bytes / ENTRY_SHARE;
}

const struct built_program *compile_cache_find(struct compile_cache *cache, const char *key)
{
    struct program_entry *entry = map_find(&cache->entries, key);
    if (!entry)
        return NULL;
    TAILQ_REMOVE(&cache->by_use, entry, link);
    TAILQ_INSERT_TAIL(&cache->by_use, entry, link);
    return &entry->program;
}

static size_t size_of(const struct output *output)
{
    return output->head.capacity + output->rest.capacity;
}

void compile_cache_add(struct compile_cache *cache, const char *key, const struct built_program *program)
{
    size_t size = sizeof(struct program_entry) + strlen(key) + program->archive.size +
                  size_of(&program->out) + size_of(&program->err);
    if (size > compile_cache_entry_bytes(cache) || map_find(&cache->entries, key))
        return;
    while (cache->used_bytes + size > cache->max_bytes)
        drop_oldest(cache);

    struct program_entry *entry = NEW(struct program_entry);
    entry->key = alloc_string(key);
    entry->size = size;
    entry->program = (struct built_program){alloc_slice(program->archive), output_copy(&program->out),
                                            output_copy(&program->err)};
    alloc_require(map_insert(&cache->entries, &entry->in_map, entry->key, entry));
    TAILQ_INSERT_TAIL(&cache->by_use, entry, link);
    cache->used_bytes += size;
}
