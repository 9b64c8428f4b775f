/* The proxy's port in the sandbox. Each connection to it is carried to the worker, unread. */
#pragma once

#include "worker/guest/channel/tunnel.h"

#include <poll.h>

enum {
    OUTBOUND_POLL_COUNT = 1 + TUNNEL_MAX_COUNT,
};

/* Start with {.channel = ..., .subprocesses = ...}. */
struct outbound_tunnels {
    struct channel *channel;
    const struct subprocess_table *subprocesses;
    struct proxy_listener *listener; /* NULL unless the worker has asked for one */
};

/* False for a frame that makes no sense. */
bool outbound_receive(struct outbound_tunnels *tunnels, const struct frame *frame);

/* Fills in what to wait for, and returns how many entries that took. */
size_t outbound_prepare_poll(const struct outbound_tunnels *tunnels, struct pollfd fds[OUTBOUND_POLL_COUNT]);

/* Before any further frame is received. */
void outbound_after_poll(struct outbound_tunnels *tunnels, const struct pollfd fds[OUTBOUND_POLL_COUNT]);
