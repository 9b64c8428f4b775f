/*
 * One connection to the endpoints' listener. It carries one request at a time, and each request has its own
 * token checked and its own link to the app. Nothing is read that the other side has no room for.
 */
#pragma once

#include "worker/services/endpoints/state.h"

/* Takes `fd`. */
void client_accept(struct endpoints *endpoints, int fd);
void client_destroy(struct client *client);

/* Destroys an idle connection, unless it turns out to have sent a request that an endpoint now serves. */
void client_evict(struct client *client);
