/*
 * Cuts a stream of UTF-8 into the texts of its jobs: JSON lines, the elements of an array, or pretty-printed
 * objects in a row. It finds where each starts and ends, and leaves judging them to the parser. A broken one
 * comes out as one piece and does not take its neighbours with it.
 */
#pragma once

#include "common/base/buffer.h"

#include <stdint.h>

struct piece {
    struct buffer text; /* at most the first `max_size` + 1 bytes */
    uint64_t line;      /* where it starts, from 1 */
    const char *fault;  /* what is wrong with the input here, if the text cannot show it */
};

enum splitter_state {
    SPLITTER_BETWEEN,
    SPLITTER_BRACKET, /* after a "[" that may open the array of jobs */
    SPLITTER_VALUE,
    SPLITTER_CLOSED, /* after the last brace of a value, before the end of its line */
    SPLITTER_JUNK,   /* in a line that is no JSON object */
    SPLITTER_BROKEN, /* in a pretty-printed value whose brackets can no longer be trusted */
};

/* Start with {.max_size = ...}. */
struct splitter {
    size_t max_size;
    enum splitter_state state;
    struct piece piece;

    uint64_t lines_ended;
    uint64_t column;
    bool line_has_text;
    bool after_return;
    bool in_array;
    bool had_bare_object; /* outside an array: the input is lines, and a later array is no job */

    /* Of the value being read. */
    uint64_t start_column;
    uint64_t depth;
    uint64_t array_levels; /* a bit a level of nesting, innermost lowest: set for "[" */
    char last;             /* outside strings, and not white space */
    bool in_string;
    bool escaped;
    bool spread; /* its opening brace is alone on its line */
};

void splitter_release(struct splitter *splitter);

/* Takes bytes off `input` until a piece is whole. It is valid until the next call. NULL when `input` is used
 * up. */
const struct piece *splitter_feed(struct splitter *splitter, struct slice *input);

/* At the end of the input: what was left, if anything. */
const struct piece *splitter_finish(struct splitter *splitter);
