/* Inbound tunnels: connections to the sandbox's own ports, made for the worker and carried to it unread. */
#pragma once

#include "worker/guest/channel/tunnel.h"

#include <poll.h>

enum {
    PORTS_POLL_COUNT = INBOUND_MAX_COUNT,
};

/* Start with {.channel = ...}. */
struct ports {
    struct channel *channel;
    struct inbound *inbounds; /* NULL while there are none */
    size_t count;
};

/* False for a frame that makes no sense. */
bool ports_receive(struct ports *ports, const struct frame *frame);

/* Fills in what to wait for, and returns how many entries that took. */
size_t ports_prepare_poll(const struct ports *ports, struct pollfd *fds);

/* Before any further frame is received. */
void ports_after_poll(struct ports *ports, const struct pollfd *fds);
