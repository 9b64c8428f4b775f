/* What is kept of one output stream: its start, its end and its size. */
#pragma once

#include "common/base/buffer.h"

#include <jansson.h>
#include <stdint.h>

enum {
    OUTPUT_TAIL_BYTES = 4096,
};

/* Start with {.limit = output_bytes}. */
struct output {
    size_t limit;
    struct buffer head; /* the first `limit` bytes */
    struct buffer rest; /* at least the last OUTPUT_TAIL_BYTES of what followed them */
    uint64_t total;
};

void output_release(struct output *output);
void output_append(struct output *output, const void *data, size_t size);

/* Counts bytes that were dropped before they got here. The stream's last OUTPUT_TAIL_BYTES must follow. */
void output_skip(struct output *output, uint64_t size);

/* Whether the text is in what has been kept. */
bool output_mentions(const struct output *output, const char *text);

struct output output_copy(const struct output *output);

/* Cuts the output as if its limit had been `limit`, unless it has kept no more than that. */
void output_shorten(struct output *output, size_t limit);

/* An upper bound on the bytes that output_render() adds to a result. */
size_t output_rendered_size(const struct output *output);

/* Sets `name` ("stdout") and its companions in `result`, cut so that they add at most `room` bytes. */
bool output_render(const struct output *output, const char *name, size_t room, json_t *result);

/* As output_render(), but if the room is too small for everything, the tail takes at most half of it. */
bool output_render_short(const struct output *output, const char *name, size_t room, json_t *result);
