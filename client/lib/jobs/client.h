/* A client's state. A function that takes a client describes its failure in the client's `error`. */
#pragma once

#include "client/lib/batches/batch_state.h"
#include "common/base/map.h"

struct sandq_client {
    struct transport_listener listener; /* first, so that a callback can cast it to the client */
    sandq_event_function *event_function;
    void *event_context;

    struct settings settings;
    struct buffer worker_flags; /* an argz vector, for a local worker */
    struct poll_set poll_set;
    struct transport *transport;
    struct batch_recording *recording; /* or NULL */

    uint64_t next_number;
    int64_t rejections;
    struct map sent; /* the pending jobs without a result, by number */
    TAILQ_HEAD(, pending_job) answered;
    TAILQ_HEAD(, pending_job) cancels; /* asked for, and not sent yet */
    size_t pending_count;
    struct error error;
};
