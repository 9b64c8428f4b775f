/* Input on its way to a subprocess, no faster than the agent gives credit. It only queues frames: its owner
 * flushes. */
#pragma once

#include "worker/guest/channel/channel.h"
#include "worker/sandbox/sandbox.h"

/* Zeroed can only be released. */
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

/* Drops what has not been sent. It can be used again. */
void input_release(struct input_sender *input);

void input_add(struct input_sender *input, struct slice bytes);

/* Nothing else may follow it. A file that cannot be read has the subprocess killed, which must not take it
 * for whole. */
void input_add_file(struct input_sender *input, const struct input_file *file);

/* Once all is sent. */
void input_close(struct input_sender *input);

void input_resume(struct input_sender *input);

/* False for credit that is not due. */
bool input_take_credit(struct input_sender *input, const struct frame *frame);

/* What has been added as bytes, and not sent. */
size_t input_queued(const struct input_sender *input);
