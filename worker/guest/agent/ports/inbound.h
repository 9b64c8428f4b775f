/* Inbound tunnels: connections that the agent makes to the sandbox's own ports, for the worker. */
#pragma once

#include "worker/guest/channel/tunnel.h"

enum {
    INBOUND_POLL_COUNT = INBOUND_MAX_COUNT,
};

/* Start with {.channel = ...}. */
struct inbound_tunnels {
    struct channel *channel;
    struct inbound_tunnel *items; /* NULL while there are none */
    size_t count;
};

/* False for an invalid frame. */
bool inbound_receive(struct inbound_tunnels *tunnels, const struct frame *frame);

/* Fills in what to wait for, and returns how many entries that took. */
size_t inbound_prepare_poll(const struct inbound_tunnels *tunnels, struct pollfd *fds);

/* Call it before any further frame is received. */
void inbound_after_poll(struct inbound_tunnels *tunnels, const struct pollfd *fds);
