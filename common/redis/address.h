/* Redis's address from a URL, and TLS for rediss:// if the build's hiredis supports it. */
#pragma once

#include "common/config/settings.h"

#include <hiredis/hiredis.h>

struct redis_address {
    char *host;
    int port;
    int database;
    char *user; /* NULL where the URL has none */
    char *password;
    char *label; /* HOST:PORT, for messages: it has no secret */
    bool is_secure;
    struct ssl_ctx_st *tls; /* set by redis_address_of(), for rediss:// */
};

/* The error never quotes the URL. */
int redis_address_parse(const char *url, struct redis_address *address, struct error *error);

/* Parses the URL in `settings`, and adds their password and certificates. */
int redis_address_of(const struct settings *settings, struct redis_address *address, struct error *error);

void redis_address_release(struct redis_address *address);

/* Begins the handshake, for an address with `tls`. On failure, `connection` has the reason. */
bool redis_tls_start(const struct redis_address *address, redisContext *connection);
