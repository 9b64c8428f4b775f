/*
 * Reads lines from stdin and writes lines to stdout. A shell may share the two, so their blocking mode is
 * left alone. Instead, they are read or written only when ready, and in amounts that cannot block.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/loop/loop.h"

#include <stdint.h>

struct streams {
    bool input_ended;
    uint64_t queued, written; /* bytes of output so far */
    int failure;              /* a negative errno, which has ended the loop */

    /* The rest is private. */
    struct event_base *base;
    struct event *readable, *writable, *reader_gone;
    struct buffer input;
    size_t taken;    /* of `input` */
    size_t searched; /* after that, known to hold no newline */
    bool skipping;   /* the rest of a line that was too long */
    struct evbuffer *output;
    loop_fn *changed;
    void *context;
    struct error *error;
};

/* `changed` runs after each read and each write. */
void streams_open(struct streams *streams, struct event_base *base, loop_fn *changed, void *context,
                  struct error *error);
void streams_close(struct streams *streams);

/*
 * Returns the next line, which lasts until the next call. A line that is longer than `most` may be cut, but
 * stays longer than `most`. If there is no line yet, the slice is absent, and `changed` runs when there may
 * be one.
 */
struct slice streams_read_line(struct streams *streams, size_t most);

/* Drops what is unread, and ends the input. */
void streams_stop_reading(struct streams *streams);

bool streams_are_drained(const struct streams *streams);

void streams_write_line(struct streams *streams, struct slice line);
