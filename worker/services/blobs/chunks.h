/* The chunks of one upload that have arrived, and how far they reach. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct chunk {
    int64_t offset, size;
};

/* Zeroed is none. */
struct chunks {
    struct chunk *items;
    size_t count;
};

void chunks_add(struct chunks *chunks, struct chunk chunk);
void chunks_release(struct chunks *chunks);

/*
 * Adds to `chain` the chunks that follow each other from offset 0, until one reaches `end` or the next is
 * missing. Returns where the chain ends. It sorts `chunks`.
 */
int64_t chunks_link(struct chunks *chunks, int64_t end, struct chunks *chain);
