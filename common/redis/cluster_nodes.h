/* What the nodes of a Redis Cluster say about each other. */
#pragma once

#include "common/redis/address.h"

struct cluster_node {
    struct redis_endpoint by_ip, by_name; /* the same, unless the node announces a host name */
    bool is_myself, is_master, is_failing;
};

/* Reads the next node that has an address from the reply to CLUSTER NODES, and moves `text` past it. */
bool cluster_node_next(const char **text, struct cluster_node *node);

/* Reads the target of "MOVED SLOT HOST:PORT", in which an empty host means that of the node that was asked.
 */
bool cluster_redirect_parse(const char *error, const struct redis_endpoint *asked,
                            struct redis_endpoint *target);
