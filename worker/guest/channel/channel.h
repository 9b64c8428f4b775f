/* One end of the channel: frames over descriptors that never block. Its owner polls them. */
#pragma once

#include "worker/guest/channel/frame.h"

struct channel {
    int read_fd, write_fd; /* borrowed; they may be the same */
    struct frame_reader incoming;
    struct buffer outgoing;
    size_t sent;
};

void channel_release(struct channel *channel);

/* Only queues: channel_flush() sends. */
void channel_queue(struct channel *channel, uint32_t type, uint32_t stream, const void *payload, size_t size);

size_t channel_backlog(const struct channel *channel);

/* Sends what the descriptor takes now. Returns 0 or a negative errno. */
int channel_flush(struct channel *channel);

/* Reads once into `incoming`. Returns 0 or a negative errno, which is -EPIPE at the end of the stream. */
int channel_fill(struct channel *channel);
