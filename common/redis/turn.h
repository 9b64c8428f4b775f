/* The steps that go to Redis in one call of turn.lua. For this folder alone. */
#pragma once

#include "common/redis/store_call.h"

enum {
    MAX_TURN_STEPS = 64,
};

struct turn {
    struct command arguments;
    size_t count;
    struct {
        store_decode_fn *decode;
        struct pending pending;
    } steps[MAX_TURN_STEPS];
};

/* Returns whether the turn is now full. */
bool turn_add(struct turn *turn, const char *step, const struct command *arguments, store_decode_fn *decode,
              struct pending pending);

/* Gives each step its answer, or NULL, and frees the turn, which is the context. */
store_decode_fn turn_decode;
