/* The state that the endpoints' listener shares with its connections. */
#pragma once

#include "common/base/map.h"
#include "common/loop/loop.h"
#include "worker/services/endpoints/base_url.h"

#include <sys/queue.h>

TAILQ_HEAD(connection_list, endpoint_connection);

struct endpoints {
    struct event_base *base;
    struct base_url base_url;
    int64_t idle_ms;
    struct map by_label;

    int fd;
    struct event *incoming;
    struct trigger *resume; /* starts accepting again after a failure */
    size_t connection_count, max_connections;
    size_t request_count;                    /* the connections that an endpoint is serving */
    struct connection_list idle_connections; /* those that no endpoint is serving, oldest first */
};

/* The open endpoints of one sandbox. Set the first two members, and zero the rest. */
struct endpoint_set {
    struct endpoints *endpoints;
    struct sandbox *sandbox;
    LIST_HEAD(, endpoint) members;
    size_t count, connection_count;
};

struct endpoint {
    struct endpoint_set *set;
    LIST_ENTRY(endpoint) link;
    struct map_entry entry;
    char token[ENDPOINT_TOKEN_LENGTH + 1];
    char label[ENDPOINT_LABEL_LENGTH + 1];
    uint16_t port;
    struct connection_list connections;
};
