/* SOCKS5 (RFC 1928), as far as CONNECT with no authentication. */
#pragma once

#include "worker/services/network/handshake.h"

/* Whether a client that starts with these bytes speaks it. */
bool socks_is_spoken(struct slice bytes);

/* Unless it is incomplete, each appends to `reply` whatever the client is told at once. */
enum parse_result socks_parse_greeting(struct slice bytes, size_t *size, struct buffer *reply);
enum parse_result socks_parse_request(struct slice bytes, struct proxy_request *request,
                                      struct buffer *reply);

void socks_append_reply(struct buffer *reply, enum reach reach);
