/* The HTTP that a proxy has to understand: heads. Bodies pass through unread. */
#pragma once

#include "worker/services/network/handshake.h"

enum {
    HTTP_MAX_GROWTH_BYTES = 32, /* what rewriting can add to a response's head */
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
