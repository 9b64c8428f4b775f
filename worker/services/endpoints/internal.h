/* Between the listener, the endpoints and the clients' connections. */
#pragma once

#include "common/base/map.h"
#include "worker/services/endpoints/endpoints.h"
#include "worker/services/endpoints/site.h"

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

struct endpoint {
    struct endpoint_set *set;
    LIST_ENTRY(endpoint) link;
    struct map_entry entry;
    char token[ENDPOINT_TOKEN_LENGTH + 1];
    char label[ENDPOINT_LABEL_LENGTH + 1];
    uint16_t port;
    struct client_list clients;
};

/* Takes `fd`. */
void client_accept(struct endpoints *endpoints, int fd);
void client_destroy(struct client *client);

/* Destroys an idle client, unless it turns out to have sent a request that an endpoint now serves. */
void client_evict(struct client *client);
