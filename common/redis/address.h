/* A redis:// URL. */
#pragma once

#include "common/redis/tls.h"

struct redis_address {
    char *host;
    int port;
    int database;
    char *user; /* NULL where the URL has none */
    char *password;
    char *label; /* HOST:PORT, for messages: it has no secret */
    bool is_secure;
    redis_tls *tls; /* from redis_address_of(), if it is */
};

/* The error never quotes the URL. */
int redis_address_parse(const char *url, struct redis_address *address, struct error *error);

/* With the password and the certificates that the settings add. */
int redis_address_of(const struct settings *settings, struct redis_address *address, struct error *error);

void redis_address_release(struct redis_address *address);
