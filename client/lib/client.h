/* The inside of a client, which the parts of the library share. */
#pragma once

#include "client/lib/ticket.h"

struct sandq_client {
    struct listener listener; /* first, so that it leads to its client */
    sandq_event_function *event_function;
    void *event_context;

    struct settings settings;
    struct buffer worker_flags; /* for a local worker; each ends in a NUL */
    struct doorbell doorbell;
    struct transport *transport;
    struct recording *recording; /* or NULL */

    uint64_t next_number;
    int64_t rejections;
    struct map sent;
    TAILQ_HEAD(, ticket) answered;
    TAILQ_HEAD(, ticket) cancels; /* asked for, and not sent yet */
    size_t pending;
    struct error error;
};
