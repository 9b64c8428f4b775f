/* Carries a subprocess's output to the worker: its start as it comes, then only its size and its tail. */
#pragma once

#include "worker/guest/channel/channel.h"
#include "worker/guest/channel/messages.h"
#include "worker/guest/channel/output_ring.h"

enum {
    LARGEST_PIPE_BYTES = 1 << 20,
};

struct output_pipe {
    struct channel *channel;
    int fd; /* owned; -1 once the pipe has ended */
    struct ring_reader ring;
    uint32_t type, stream;
    bool paced, bounded;
    int64_t credit;  /* the pipe is not read while this is used up */
    uint64_t room;   /* what may still be sent as it comes */
    uint64_t excess; /* what came after that */
    size_t tail_size;
    char tail[CHANNEL_TAIL_BYTES];
};

/* `output` must be zeroed. `fd` may be -1. */
void output_pipe_start(struct output_pipe *output, struct channel *channel, uint32_t stream, int fd,
                       uint32_t type, const struct subprocess_start *start);

/* Returns the descriptor to poll, or -1. Lowers `*due_us` to the end of a pause in pacing. */
int output_pipe_prepare_poll(const struct output_pipe *output, int64_t *due_us);

/* Sends what is in the ring. A write to the ring wakes nobody, so the agent calls this after every poll. */
void output_pipe_read_ring(struct output_pipe *output);

/* Sends the ring, and then reads the pipe once. Returns how many bytes it read, up to `most`. */
size_t output_pipe_read(struct output_pipe *output, size_t most);

/* Sends all that has been written so far. */
void output_pipe_drain(struct output_pipe *output);

/* Sends what is left, and closes the pipe. */
void output_pipe_finish(struct output_pipe *output);
