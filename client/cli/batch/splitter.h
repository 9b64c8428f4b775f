/*
 * Cuts a stream of UTF-8 into pieces, each the text of one job: JSON lines, the elements of an array, or
 * pretty-printed objects in a row. Validating a piece is left to the job parser.
 */
#pragma once

#include "common/base/buffer.h"

#include <stdint.h>

struct piece {
    struct buffer text; /* at most the first `max_size` + 1 bytes */
    uint64_t line;      /* where the piece starts, from 1 */
    const char *fault;  /* a fault of the input that the text does not show, or NULL */
};

enum splitter_state {
    SPLITTER_BETWEEN,
    SPLITTER_BRACKET, /* after a "[" that may open the array of jobs */
    SPLITTER_VALUE,
    SPLITTER_CLOSED,   /* after the last brace of a value, before the end of its line */
    SPLITTER_BAD_LINE, /* in a line that is no JSON object */
};

/* Start with {.max_size = ...}. */
struct splitter {
    size_t max_size;
    enum splitter_state state;
    struct piece piece;
    struct buffer reread; /* the lines that followed a line which was cut short */
    struct slice unread;  /* the rest of `reread` */

    uint64_t lines_ended;
    bool line_has_text;
    bool after_return;
    bool in_array;
    bool had_bare_object; /* after an object outside any array, a "[" opens no array of jobs */

    /* These describe the value that is being read. */
    uint64_t depth;
    uint64_t array_levels; /* a bit for each open bracket, set for "["; the innermost is lowest */
    char last;             /* the last character outside strings that is not white space */
    bool in_string;
    bool escaped;
    bool is_multiline;
    size_t unsure_from; /* where the second line starts, while the first may have been cut short; else 0 */
    uint64_t unsure_lines_ended; /* `lines_ended` at that place */
};

void splitter_release(struct splitter *splitter);

/* Consumes `input` until a piece is whole, or returns NULL. The piece is valid until the next call. */
const struct piece *splitter_feed(struct splitter *splitter, struct slice *input);

/* Call this at the end of the input, until it returns NULL. */
const struct piece *splitter_finish(struct splitter *splitter);
