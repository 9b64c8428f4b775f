/* The operator's HTTP listener: /healthz and /readyz. */
#pragma once

#include "common/base/error.h"

#include <event2/event.h>

struct http_server;

/* Fails, with the reason, while the daemon cannot do its work. */
typedef int readiness_fn(void *context, struct error *reason);

/* `address` is HOST:PORT, [V6]:PORT or :PORT. */
int http_server_new(struct event_base *base, const char *address, readiness_fn *check_ready, void *context,
                    struct http_server **server, struct error *error);

/* Accepts NULL. */
void http_server_destroy(struct http_server *server);
