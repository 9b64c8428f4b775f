/* The two protocols in which a client asks the proxy for a connection: HTTP, and SOCKS5 (RFC 1928) as far as
 * CONNECT with no authentication. Nothing here does I/O, and HTTP bodies pass through unread. */
#pragma once

#include "common/base/buffer.h"
#include "common/http/head.h"
#include "worker/services/network/destination.h"

enum {
    HTTP_MAX_GROWTH_BYTES = 32, /* what rewriting can add to a response's head */
};

/* How an attempt to reach a destination went. */
enum reach {
    REACH_CONNECTED,
    REACH_BAD_REQUEST,
    REACH_FORBIDDEN,
    REACH_UNKNOWN_HOST,
    REACH_REFUSED, /* by the host */
    REACH_FAILED,
    REACH_TIMED_OUT,
    REACH_NO_ROOM, /* in the worker, for another connection */
};

struct proxy_request {
    size_t size; /* how many of the bytes it took */
    struct destination destination;
    const char *fault; /* with PARSE_BAD: what is wrong. It is never the client's own text */
};

/*
 * Reads a CONNECT, or a request for an http:// URL. For the second it appends to `onward` the head that the
 * server gets, which names the host that was checked and ends the connection after one exchange.
 */
enum parse_result http_parse_request(struct slice bytes, struct proxy_request *request,
                                     struct buffer *onward);

struct http_response {
    size_t size;
    int status;
    bool is_interim; /* another head follows */
};

/* Appends to `onward` the head that the client gets, which tells it not to use the connection again. */
enum parse_result http_parse_response(struct slice bytes, struct http_response *response,
                                      struct buffer *onward);

/* The proxy's own answer. `reason` is one line, and not used with REACH_CONNECTED. */
void http_append_reply(struct buffer *reply, enum reach reach, const char *reason);

/* Whether a client that starts with these bytes speaks it. */
bool socks_is_spoken(struct slice bytes);

/* Unless it is incomplete, each appends to `reply` whatever the client is told at once. */
enum parse_result socks_parse_greeting(struct slice bytes, size_t *size, struct buffer *reply);
enum parse_result socks_parse_request(struct slice bytes, struct proxy_request *request,
                                      struct buffer *reply);

void socks_append_reply(struct buffer *reply, enum reach reach);
