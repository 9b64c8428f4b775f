/* Opens a connection for a sandbox. The proxy opens none elsewhere, so every rule is applied here. */
#pragma once

#include "worker/services/network/handshake.h"
#include "worker/services/network/network.h"

struct connector;

struct connect_outcome {
    enum connect_status status;
    int fd;             /* with CONNECT_OK; the callback takes it */
    struct slice early; /* what has already been read from `fd` */
    const char *reason; /* otherwise: one line, for the sandbox to read */
};

typedef void connect_done_fn(void *context, const struct connect_outcome *outcome);

/* `done` runs once, from the event loop, and the connector is then freed. `grant` must live that long. */
struct connector *connector_start(struct network *network, const struct grant *grant,
                                  const struct destination *destination, connect_done_fn *done,
                                  void *context);

/* Accepts NULL. */
void connector_cancel(struct connector *connector);
