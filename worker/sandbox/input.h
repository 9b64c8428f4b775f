/* Sends a subprocess's input, no faster than the agent gives credit. Its owner flushes the channel. */
#pragma once

#include "worker/guest/channel/channel.h"
#include "worker/sandbox/sandbox.h"

/* A zeroed struct can only be released. */
struct input_sender {
    struct channel *channel;
    uint32_t type, stream;
    size_t in_flight;
    struct buffer queue;
    size_t sent; /* of the queue */
    bool has_file, closing;
    bool is_paused; /* nothing is sent until input_resume() */
    struct input_file file;
    uint64_t file_sent;
};

/* `type` is FRAME_INPUT or FRAME_CONTROL. */
struct input_sender input_of(struct channel *channel, uint32_t type, uint32_t stream);

/* Drops what has not been sent. The sender can then be used again. */
void input_release(struct input_sender *input);

void input_add(struct input_sender *input, struct slice bytes);

/* No input may follow the file. A failed read kills the subprocess, so that it sees no short input. */
void input_add_file(struct input_sender *input, const struct input_file *file);

/* Sends INPUT_END once everything else is sent. */
void input_close(struct input_sender *input);

void input_resume(struct input_sender *input);

/* False for credit that is not due. */
bool input_take_credit(struct input_sender *input, const struct frame *frame);

/* What has been added as bytes, and not sent. */
size_t input_queued(const struct input_sender *input);
