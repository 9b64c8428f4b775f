/* One sandbox's proxy: the worker's end of its tunnels (see worker/channel/messages.h). */
#pragma once

#include "common/loop/loop.h"
#include "worker/channel/channel.h"
#include "worker/network/network.h"
#include "worker/network/rules.h"

struct proxy;

/* What a proxy and its connections work with. All of it must outlive them. */
struct proxy_setup {
    struct network *network;
    const struct grant *grant;
    struct channel *channel;
    loop_fn *flush; /* called when a socket or a timer has had frames queued. It must not stop the proxy */
    void *context;
};

/* NAME=value, NULL-terminated: what tells programs to use it. */
extern const char *const proxy_variables[];

/* Queues the frame that opens the port. No recent proxy on the channel may have had the same `number`. */
struct proxy *proxy_start(const struct proxy_setup *setup, uint32_t number);

/* Drops every connection, and queues the frame that closes the port. Accepts NULL. */
void proxy_stop(struct proxy *proxy);

/* The connections of the task on `stream` get `grant` instead, which must live until proxy_recall(). */
void proxy_lend(struct proxy *proxy, const struct grant *grant, uint32_t stream);

/* Closes those connections. The caller flushes the channel. */
void proxy_recall(struct proxy *proxy);

/* False for a frame that makes no sense. The caller flushes the channel. */
bool proxy_receive(struct proxy *proxy, const struct frame *frame);
