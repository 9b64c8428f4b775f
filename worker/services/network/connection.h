/* One connection through the proxy, from the client's first byte to the tunnel's close. */
#pragma once

#include "worker/services/network/proxy.h"

struct connection;

/* Puts the connection in `place`, which it empties again when it is gone. */
void connection_open(const struct proxy_setup *setup, uint32_t stream, struct connection **place);

/* False for a frame that makes no sense. */
bool connection_receive(struct connection *connection, const struct frame *frame);

const struct proxy_setup *connection_setup(const struct connection *connection);

/* Tells the agent, and destroys it. */
void connection_close(struct connection *connection);

/* Tells the agent nothing. Accepts NULL. */
void connection_destroy(struct connection *connection);
