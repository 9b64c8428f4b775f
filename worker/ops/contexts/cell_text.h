/* The request that the worker sends to a context's driver, and the reading of the driver's reply. */
#pragma once

#include "common/protocol/result.h"

enum {
    CELL_MAX_FIGURES = 32,
    CELL_MAX_FIGURE_BYTES = 8 << 20, /* of all together */
    CELL_MAX_REPLY_BYTES = 16 << 20,
};

/* Bytes of the result's text. Unlike output, these fields cannot be cut later. */
struct cell_room {
    size_t value;
    size_t exception; /* for the message, and as much again for the traceback */
};

struct cell_room cell_room_of(size_t result_room, int64_t output_bytes);

struct cell_request {
    unsigned number;
    struct slice code;
    const char *workdir;
    const char *cwd;          /* may be NULL */
    const char *new_path;     /* folders for the start of PATH, each followed by a colon */
    const json_t *args, *env; /* may be NULL */
    struct cell_room room;
};

void cell_request_append(struct buffer *text, const struct cell_request *request);

/* The job's code can forge a reply, so nothing in it is trusted. Returns NULL if the line is no reply. */
json_t *cell_reply_parse(struct slice line);

/* Sets `value` and `exception`. `reply` may be NULL. */
void cell_reply_add_texts(const json_t *reply, struct cell_room room, struct result *result);

/* The reply's figures become the result's first `files`. */
void cell_reply_add_figures(const json_t *reply, struct result *result);
