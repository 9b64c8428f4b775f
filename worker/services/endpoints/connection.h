/*
 * One connection to the endpoints' listener. It carries one request at a time, and each request has its own
 * token checked and its own link to the app. Nothing is read that the other side has no room for.
 */
#pragma once

#include "worker/services/endpoints/state.h"

/* Takes `fd`. */
void connection_accept(struct endpoints *endpoints, int fd);
void connection_destroy(struct endpoint_connection *connection);

/* Destroys an idle connection, unless it turns out to have sent a request that an endpoint now serves. */
void connection_evict(struct endpoint_connection *connection);
