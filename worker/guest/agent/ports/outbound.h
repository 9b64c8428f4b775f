/* The proxy's port in the sandbox. Each connection to it is carried to the worker, unread. */
#pragma once

#include "worker/guest/channel/tunnel.h"

#include <poll.h>

enum {
    TUNNELS_POLL_COUNT = 1 + TUNNEL_MAX_COUNT,
};

/* Start with {.channel = ..., .subprocesses = ...}. */
struct tunnels {
    struct channel *channel;
    const struct subprocesses *subprocesses;
    struct listener *listener; /* NULL unless the worker has asked for one */
};

/* False for a frame that makes no sense. */
bool tunnels_receive(struct tunnels *tunnels, const struct frame *frame);

/* Fills in what to wait for, and returns how many entries that took. */
size_t tunnels_prepare_poll(const struct tunnels *tunnels, struct pollfd fds[TUNNELS_POLL_COUNT]);

/* Before any further frame is received. */
void tunnels_after_poll(struct tunnels *tunnels, const struct pollfd fds[TUNNELS_POLL_COUNT]);
