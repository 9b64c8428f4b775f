/* Carries one of a task's output pipes to the worker: its start as it comes, then only its size and tail. */
#pragma once

#include "worker/channel/channel.h"
#include "worker/channel/messages.h"

struct relay {
    int fd; /* owned; -1 once the pipe has ended */
    uint32_t type, stream;
    uint64_t room;   /* what may still be sent as it comes */
    uint64_t excess; /* what came after that */
    size_t tail_size;
    char tail[CHANNEL_TAIL_BYTES];
};

void relay_start(struct relay *relay, int fd, uint32_t type, uint32_t stream, int64_t limit);

/* Reads once. False if there was nothing. */
bool relay_pump(struct relay *relay, struct channel *channel);

/* Nothing writes any more: sends what is left, and closes the pipe. */
void relay_finish(struct relay *relay, struct channel *channel);
