/* Between the listener, the endpoints and the clients' connections. */
#pragma once

#include "common/base/map.h"
#include "common/loop/loop.h"
#include "worker/services/endpoints/base_url.h"

#include <sys/queue.h>

TAILQ_HEAD(client_list, client);

struct endpoints {
    struct event_base *base;
    struct site site;
    int64_t idle_ms;
    struct map by_label;

    int fd;
    struct event *incoming;
    struct trigger *resume; /* accepting, after it failed */
    size_t client_count, max_clients;
    size_t request_count;            /* the clients that an endpoint is serving */
    struct client_list idle_clients; /* those that no endpoint is serving, oldest first */
};

/* The open endpoints of one sandbox. Set the first two members, and zero the rest. */
struct endpoint_set {
    struct endpoints *endpoints;
    struct sandbox *sandbox;
    LIST_HEAD(, endpoint) members;
    size_t count, client_count;
};

struct endpoint {
    struct endpoint_set *set;
    LIST_ENTRY(endpoint) link;
    struct map_entry entry;
    char token[ENDPOINT_TOKEN_LENGTH + 1];
    char label[ENDPOINT_LABEL_LENGTH + 1];
    uint16_t port;
    struct client_list clients;
};
