/* The compile cache: compiled programs by key, in memory. The least recently used is dropped first. */
#pragma once

#include "common/base/map.h"
#include "common/protocol/output.h"

#include <sys/queue.h>

struct built_program {
    struct slice archive;   /* of the build folder */
    struct output out, err; /* the compiler's */
};

struct compile_cache {
    size_t max_bytes, used_bytes;
    struct map entries;
    TAILQ_HEAD(, program_entry) by_use;
};

void compile_cache_init(struct compile_cache *cache, size_t max_bytes);
void compile_cache_release(struct compile_cache *cache);

/* The most that one program may take. */
size_t compile_cache_entry_bytes(const struct compile_cache *cache);

/* Returns NULL, or a program that is valid until the next one is added. */
const struct built_program *compile_cache_find(struct compile_cache *cache, const char *key);

/* Copies the program, unless it is too large or the key is taken. */
void compile_cache_add(struct compile_cache *cache, const char *key, const struct built_program *program);
