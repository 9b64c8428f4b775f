/* The only place where the proxy opens a connection, and so where every rule is applied. */
#pragma once

#include "worker/services/network/handshake.h"
#include "worker/services/network/network.h"
#include "worker/services/network/rules.h"

struct dial;

struct dial_outcome {
    enum reach reach;
    int fd;             /* with REACH_CONNECTED; the callback takes it */
    struct slice early; /* what was already read from it */
    const char *reason; /* otherwise: one line, for the sandbox to read */
};

typedef void dial_done_fn(void *context, const struct dial_outcome *outcome);

/* `done` runs once, from the event loop, and the dial is then gone. `grant` must live that long. */
struct dial *dial_start(struct network *network, const struct grant *grant,
                        const struct destination *destination, dial_done_fn *done, void *context);

/* Accepts NULL. */
void dial_cancel(struct dial *dial);
