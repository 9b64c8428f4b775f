/*
 * Keeps an evhttp server within a number of connections, for which libevent 2.1 has no setting. Past the
 * bound the oldest is closed, so connections that say nothing can never keep out a health check.
 */
#pragma once

#include <event2/http.h>

struct http_connections;

/* Has `http` serve the listening socket `fd`, which it takes. */
struct http_connections *http_connections_new(struct event_base *base, struct evhttp *http, int fd,
                                              size_t max_count);

/* Call it after evhttp_free(). */
void http_connections_destroy(struct http_connections *connections);
