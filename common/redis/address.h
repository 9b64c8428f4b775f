/* Where Redis is and how to log in to it, from --redis and the settings beside it. */
#pragma once

#include "common/config/settings.h"

enum {
    REDIS_PORT = 6379,
    SENTINEL_PORT = 26379,
    MAX_SEEDS = 16,
    REDIS_HOST_SIZE = 256,
};

enum redis_topology {
    REDIS_SINGLE,
    REDIS_SENTINEL,
    REDIS_CLUSTER,
};

struct redis_endpoint {
    char host[REDIS_HOST_SIZE]; /* a name, or an IP address without brackets */
    int port;
    char label[REDIS_HOST_SIZE + 8]; /* HOST:PORT, for messages */
};

struct redis_login {
    char *user; /* NULL for the default user */
    char *password;
};

struct redis_address {
    enum redis_topology topology;
    struct redis_endpoint seeds[MAX_SEEDS]; /* the servers that the URL names */
    size_t seed_count;
    char *master_name; /* as the Sentinels know it */
    int database;
    struct redis_login login;
    char *label; /* the seeds, for messages: it has no secret */
    bool is_secure;

    /* redis_address_of() sets the rest. */
    struct redis_login sentinel_login;
    struct ssl_ctx_st *tls;
    char *prefix; /* of the namespace's keys and channels */
};

/* Returns false if the host or the port cannot be a server's. */
bool redis_endpoint_set(struct redis_endpoint *endpoint, struct slice host, int64_t port);
bool redis_endpoint_equal(const struct redis_endpoint *a, const struct redis_endpoint *b);
bool redis_endpoint_is_numeric(const struct redis_endpoint *endpoint);

/* The error never quotes the URL. */
int redis_address_parse(const char *url, struct redis_address *address, struct error *error);

/* Parses the URL in `settings`, and adds their passwords, certificates and namespace. */
int redis_address_of(const struct settings *settings, struct redis_address *address, struct error *error);

void redis_address_release(struct redis_address *address);
