/* Compares output with what was expected as it arrives, in pieces of any size and in fixed memory. */
#pragma once

#include "common/base/slice.h"

#include <stdint.h>

enum compare_mode {
    COMPARE_TRIM,
    COMPARE_EXACT,
    COMPARE_TOKENS,
    COMPARE_FLOAT,
};

enum {
    COMPARER_NUMBER_BYTES = 1024, /* a longer token is compared as text */
};

/* Gives some of the expected bytes from `offset` on, or none at their end. They last until the next call. */
typedef struct slice expected_fn(void *context, uint64_t offset);

/* A run of white space. */
struct gap {
    uint64_t line_breaks;
    uint64_t indent; /* the bytes after the last line break */
};

struct token {
    uint64_t size;
    char start[COMPARER_NUMBER_BYTES + 1];
};

/* The caller fills in the first four members, and zeroes the rest. */
struct comparer {
    enum compare_mode mode;
    double tolerance;
    expected_fn *expected;
    void *context;

    bool differs;
    uint64_t at; /* in the expected bytes */
    struct slice window;
    uint64_t window_at;

    bool in_gap, indent_differs;
    struct gap gap, wanted_gap;

    bool token_differs;
    struct token token;
    uint64_t wanted_token_at;
};

void comparer_add(struct comparer *comparer, struct slice output);

/* Call this once, at the end of the output. */
bool comparer_accepts(struct comparer *comparer);
