/*
 * An HTTP server within the worker, which a sandbox reaches at the proxy's port by asking for a path instead
 * of a URL. The package mirror is one. A connection carries one request, whose body is never read.
 */
#pragma once

#include "common/http/head.h"
#include "common/loop/loop.h"

#define LOCAL_SERVER_URL "http://127.0.0.1:61080"

/* The proxy's connection owns the response, and takes `bytes` as fast as the sandbox reads them. */
struct local_response {
    struct buffer bytes;
    bool is_complete;
    struct trigger *changed; /* for the server to call trigger_soon() on */
};

struct local_server {
    /* Begins to fill in `response`, and returns the request that the other two are given. */
    void *(*start)(struct local_server *server, const struct http_head *head,
                   struct local_response *response);

    /* Some of the response's bytes have been taken. */
    void (*resume)(void *request);

    /* The connection is gone, whether or not the response was complete. */
    void (*destroy)(void *request);
};
