/* Seeded random choices for property tests. A failure names its seed, and SANDQ_TEST_SEED runs only that. */
#pragma once

#include "tests/unit/unit.h"

#include <stdbool.h>
#include <stdlib.h>

static unsigned current_seed;

#define assert_property(condition)                                            \
    do {                                                                      \
        if (!(condition))                                                     \
            fail_msg("with seed %u, not true: %s", current_seed, #condition); \
    } while (0)

static inline size_t any_below(size_t bound)
{
    return (size_t)random() % bound;
}

static inline bool one_in(size_t count)
{
    return any_below(count) == 0;
}

static inline void for_each_seed(unsigned count, void (*check)(void))
{
    const char *only = getenv("SANDQ_TEST_SEED");
    unsigned first = only ? (unsigned)strtoul(only, NULL, 10) : 1;
    for (current_seed = first; current_seed < first + (only ? 1 : count); current_seed++) {
        srandom(current_seed);
        check();
    }
}
