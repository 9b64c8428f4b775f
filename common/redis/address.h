/* A redis:// URL. */
#pragma once

#include "common/base/error.h"

struct redis_address {
    char *host;
    int port;
    int database;
    char *user; /* NULL where the URL has none */
    char *password;
    char *label; /* HOST:PORT, for messages: it has no secret */
};

/* The error never quotes the URL. */
int redis_address_parse(const char *url, struct redis_address *address, struct error *error);
void redis_address_release(struct redis_address *address);
