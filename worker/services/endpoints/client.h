/*
 * One connection to the listener. It carries one exchange at a time, and each has its own token checked and
 * its own link to the app. Nothing is read that the other side has no room for.
 *
 * client.c has the socket and the waiting, and relay.c the exchange.
 */
#pragma once

#include "worker/services/endpoints/exchange.h"
#include "worker/services/endpoints/internal.h"

enum client_state {
    CLIENT_AWAITING_REQUEST,
    CLIENT_AWAITING_RESPONSE,
    CLIENT_RESPONDING,
    CLIENT_FINISHING, /* sends the rest of `output` */
    CLIENT_DRAINING,  /* closing at once could reset the client before it has read the response */
    CLIENT_GONE,
};

struct client {
    struct endpoints *endpoints;
    struct endpoint *endpoint; /* while it serves an exchange */
    TAILQ_ENTRY(client) entry; /* among that one's clients, or the idle ones */
    enum client_state state;

    int fd;
    struct event *readable, *writable;
    struct trigger *changed, *overdue;
    struct buffer input, output;
    bool input_ended;
    bool has_moved; /* bytes, since its time was last set */

    struct exchange exchange;
    struct port_link *link;
    struct buffer request_head; /* what the link has yet to take of it */
    size_t scanned;             /* of `input`: the request's body, which the link has yet to take */
};

/* Takes it off its endpoint, or puts it on one. */
void client_assign(struct client *client, struct endpoint *endpoint);

/* Passes on whatever can be without the socket. True if another call may get further. */
bool relay_advance(struct client *client);

/* For an exchange that has no response yet and has carried nothing for too long. */
void relay_time_out(struct client *client);
