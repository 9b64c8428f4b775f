/* A fuzz target is one fuzz_one(). It aborts where the code under test breaks a promise. */
#pragma once

#include "common/base/buffer.h"

#include <stdint.h>
#include <stdio.h>
#include <sys/param.h>

void fuzz_one(struct slice input);

#define REQUIRE(condition)                                                            \
    do {                                                                              \
        if (!(condition)) {                                                           \
            fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition); \
            abort();                                                                  \
        }                                                                             \
    } while (0)

/* At most `size` bytes, taken off the front. */
static inline struct slice take_bytes(struct slice *input, size_t size)
{
    struct slice taken = {input->data, MIN(size, input->size)};
    *input = (struct slice){input->data + taken.size, input->size - taken.size};
    return taken;
}

/* 0 once the input is used up. */
static inline uint8_t take_byte(struct slice *input)
{
    struct slice taken = take_bytes(input, 1);
    return taken.size ? (uint8_t)taken.data[0] : 0;
}

/* For a stream that must read the same however it arrives: a small size that varies with the input. */
static inline size_t odd_step(struct slice input)
{
    return 1 + input.size % 7;
}

static inline bool same_bytes(const struct buffer *a, const struct buffer *b)
{
    return a->size == b->size && memcmp(buffer_slice(a).data, buffer_slice(b).data, a->size) == 0;
}
