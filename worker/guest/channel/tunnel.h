/*
 * One end of a tunnel (see messages.h): joins a socket that never blocks to a stream of the channel. The
 * agent and the worker both use it, and each does its own waiting.
 */
#pragma once

#include "worker/guest/channel/channel.h"
#include "worker/guest/channel/messages.h"

#include <poll.h>

enum {
    /* The agent reads no socket past this backlog. Output has a higher bound, so traffic stops first. */
    TUNNEL_MAX_BACKLOG = 2 * FRAME_MAX_PAYLOAD,
};

struct tunnel {
    struct channel *channel;
    uint32_t stream;
    int fd; /* owned, or -1 */

    struct buffer pending; /* from the channel, for the socket */
    size_t owed;           /* received, and not yet given credit for */
    bool peer_ended;
    bool shut; /* the socket takes no more, so whatever still comes is dropped */

    size_t credit; /* what may still be sent */
    bool ended;
};

/* A TCP socket with fixed buffers. The kernel would let them grow to megabytes, at the agent's cost. */
int tunnel_new_socket(int family, int buffer_bytes);

struct tunnel tunnel_of(struct channel *channel, uint32_t stream, int fd);
void tunnel_release(struct tunnel *tunnel);

/* Takes DATA, CREDIT or END. False for any other frame, and for one that breaks the window. */
bool tunnel_receive(struct tunnel *tunnel, const struct frame *frame);

/* Sends bytes that do not come straight from the socket. They must fit in `credit`. */
void tunnel_send(struct tunnel *tunnel, struct slice bytes);
void tunnel_end(struct tunnel *tunnel);

/* Gives credit for bytes that the caller has taken from `pending` itself. */
void tunnel_give_credit(struct tunnel *tunnel);

static inline bool tunnel_wants_to_read(const struct tunnel *tunnel)
{
    return !tunnel->ended && tunnel->credit > 0;
}

static inline bool tunnel_wants_to_write(const struct tunnel *tunnel)
{
    return tunnel->pending.size > 0;
}

static inline struct pollfd tunnel_poll_entry(int fd, bool reading, bool writing)
{
    return (struct pollfd){.fd = reading || writing ? fd : -1,
                           .events = (short)((reading ? POLLIN : 0) | (writing ? POLLOUT : 0))};
}

/* Reads the socket once, into the channel. False if the socket has failed. */
bool tunnel_read(struct tunnel *tunnel);

/* Passes on what is pending, and then the peer's end. False if the socket has failed, which shuts it. */
bool tunnel_write(struct tunnel *tunnel);
