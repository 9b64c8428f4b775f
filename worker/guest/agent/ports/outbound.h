/* Outbound tunnels: the agent listens on the proxy's port, and carries each connection to the worker. */
#pragma once

#include "worker/guest/channel/tunnel.h"

enum {
    OUTBOUND_POLL_COUNT = 1 + TUNNEL_MAX_COUNT,
};

/* Start with {.channel = ..., .subprocesses = ...}. */
struct outbound_tunnels {
    struct channel *channel;
    const struct subprocess_table *subprocesses;
    struct proxy_listener *listener; /* NULL until FRAME_LISTEN */
};

/* False for an invalid frame. */
bool outbound_receive(struct outbound_tunnels *tunnels, const struct frame *frame);

/* Fills in what to wait for, and returns how many entries that took. */
size_t outbound_prepare_poll(const struct outbound_tunnels *tunnels, struct pollfd fds[OUTBOUND_POLL_COUNT]);

/* Call it before any further frame is received. */
void outbound_after_poll(struct outbound_tunnels *tunnels, const struct pollfd fds[OUTBOUND_POLL_COUNT]);
