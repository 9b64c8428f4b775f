/* What a sandbox needs of the proxy that serves its outbound tunnels. The network service implements it. */
#pragma once

#include "common/loop/loop.h"
#include "worker/guest/channel/channel.h"

struct grant;
struct network;
struct proxy;

/* What a proxy and its connections work with. All of it must outlive them. */
struct proxy_setup {
    struct network *network;
    const struct grant *grant; /* NULL if the sandbox itself may reach nothing */
    struct channel *channel;
    loop_fn *flush; /* called when a socket or a timer has had frames queued. It must not stop the proxy */
    void *context;
};

struct proxy_driver {
    /* NAME=value, NULL-terminated: what tells programs to use the proxy. */
    const char *const *variables;

    /* Queues the frame that opens the port. No recent proxy on the channel may have had the same `number`. */
    struct proxy *(*start)(const struct proxy_setup *setup, uint32_t number);

    /* Drops every connection, and queues the frame that closes the port. */
    void (*stop)(struct proxy *proxy);

    /* Until end_override(), the connections of the subprocess on `stream` get `grant`, which is borrowed. */
    void (*override_grant)(struct proxy *proxy, const struct grant *grant, uint32_t stream);

    /* Closes those connections. The caller flushes the channel. */
    void (*end_override)(struct proxy *proxy);

    /* False for an invalid frame. The caller flushes the channel. */
    bool (*receive)(struct proxy *proxy, const struct frame *frame);
};
