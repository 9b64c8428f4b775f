/*
 * The two protocols in which a client asks the proxy for a connection: HTTP, and SOCKS5 (RFC 1928) as far as
 * CONNECT with no authentication. Nothing here does I/O, and HTTP bodies pass through unread.
 */
#pragma once

#include "common/http/head.h"
#include "worker/services/network/destination.h"

enum {
    PROXY_MAX_GROWTH_BYTES = 32, /* what rewriting can add to a response's head */
};

/* How an attempt to connect to a destination ended. */
enum connect_status {
    CONNECT_OK,
    CONNECT_BAD_REQUEST,
    CONNECT_FORBIDDEN,
    CONNECT_UNKNOWN_HOST,
    CONNECT_REFUSED, /* by the host */
    CONNECT_FAILED,
    CONNECT_TIMED_OUT,
    CONNECT_NO_ROOM, /* in the worker, for another connection */
};

struct proxy_request {
    size_t size; /* of the request, in bytes */
    struct destination destination;
    const char *fault; /* with PARSE_BAD; it never quotes the client */
};

/*
 * Reads a CONNECT, or a request for an http:// URL. For the second it appends to `onward` the head that the
 * server gets, which names the host that was checked and ends the connection after one exchange.
 */
enum parse_result proxy_parse_request(struct slice bytes, struct proxy_request *request,
                                      struct buffer *onward);

struct proxy_response {
    size_t size;
    int status;
    bool is_interim; /* another head follows */
};

/* Appends to `onward` the head that the client gets, which tells it not to use the connection again. */
enum parse_result proxy_parse_response(struct slice bytes, struct proxy_response *response,
                                       struct buffer *onward);

/* Appends the proxy's own response. `reason` is one line, and is not used with CONNECT_OK. */
void proxy_append_reply(struct buffer *reply, enum connect_status status, const char *reason);

/* Whether a client that starts with these bytes speaks SOCKS5. */
bool socks_is_greeting(struct slice bytes);

/* Unless the input is incomplete, these two append to `reply` what the client is told at once. */
enum parse_result socks_parse_greeting(struct slice bytes, size_t *size, struct buffer *reply);
enum parse_result socks_parse_request(struct slice bytes, struct proxy_request *request,
                                      struct buffer *reply);

void socks_append_reply(struct buffer *reply, enum connect_status status);
