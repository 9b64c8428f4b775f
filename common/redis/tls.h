/* TLS for rediss://, if the build's hiredis supports it. */
#pragma once

#include "common/redis/address.h"

#include <hiredis/hiredis.h>

int redis_tls_new(const struct settings *settings, struct ssl_ctx_st **tls, struct error *error);

/* Accepts NULL. */
void redis_tls_destroy(struct ssl_ctx_st *tls);

/*
 * Begins the handshake, for an address with `tls`. The server's certificate must be for `host`, or for a host
 * in the URL. On failure, `connection` has the reason.
 */
bool redis_tls_start(const struct redis_address *address, const char *host, redisContext *connection);
