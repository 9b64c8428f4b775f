/* What all sandboxes' proxies share: the operator's rules, the resolver and the upstream proxy. */
#pragma once

#include "worker/services/network/resolver.h"
#include "worker/services/network/upstream_proxy.h"

struct network {
    struct event_base *base;
    struct network_rules rules;
    struct host_list servers; /* Kafka, Redis and the container engine */
    struct resolver *resolver;
    struct upstream_proxy upstream;
};

/* No thread is started before the loop runs. */
int network_open(struct event_base *base, const struct settings *settings, struct network **network,
                 struct error *error);

/* Every sandbox has been destroyed by now. Accepts NULL. */
void network_close(struct network *network);

struct resolver *network_resolver(const struct network *network);

/* `wanted` is a `sandbox.network` other than "none". False comes with `not_allowed` or `invalid_job`. */
bool network_permits(const struct network *network, const json_t *wanted, struct problem *problem);
