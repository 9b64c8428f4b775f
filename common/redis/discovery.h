/* How the Sentinels' watcher and the cluster's search tell a connection where its master is. */
#pragma once

#include "common/redis/address.h"

struct discovery_hooks {
    /* Both may run again at any time, since the Sentinels are watched throughout. */
    void (*found)(void *context, const struct redis_endpoint *master);

    /* EAGAIN means that a failover or a resharding is under way, and EINVAL that the scheme is wrong. */
    void (*failed)(void *context, const struct error *reason);

    /* Names each server that the others report, again and again. */
    void (*server_seen)(void *context, const struct redis_endpoint *server);
};
