/* The operator's HTTP listener. It has /healthz, /livez and /readyz, and whatever routes are added. */
#pragma once

#include "common/base/error.h"
#include "common/base/slice.h"

#include <event2/event.h>
#include <jansson.h>

struct http_server;
struct evhttp_request;

/* Fails, with the reason, while the daemon cannot do its work: with ENOTRECOVERABLE if it needs a restart. */
typedef int readiness_fn(void *context, struct error *reason);

/* `address` is HOST:PORT, [V6]:PORT or :PORT. */
int http_server_new(struct event_base *base, const char *address, readiness_fn *check_ready, void *context,
                    struct http_server **server, struct error *error);

/* Accepts NULL. */
void http_server_destroy(struct http_server *server);

/* A route replies once: now, or at any time before the server is destroyed. */
typedef void http_route_fn(struct evhttp_request *request, void *context);

void http_server_route(struct http_server *server, const char *path, http_route_fn *route, void *context);

void http_reply(struct evhttp_request *request, int status, const char *content_type, struct slice body);
