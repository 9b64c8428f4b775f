/*
 * Lines in from stdin and out to stdout. The two may be shared with a shell, so their blocking mode is left
 * alone: they are read or written once each time they are ready, and in amounts that cannot block.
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
 * The next line, which lasts until the next call. Of one that is longer than `most`, some start that is too.
 * If there is none yet, it is absent, and `changed` runs when there may be.
 */
struct slice streams_read_line(struct streams *streams, size_t most);

/* Drops what is unread, and ends the input. */
void streams_stop_reading(struct streams *streams);

bool streams_are_drained(const struct streams *streams);

void streams_write_line(struct streams *streams, struct slice line);
