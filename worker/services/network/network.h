/* A sandbox's way out: a proxy in the worker, reached over the agent's channel, within the operator's policy.
 */
#pragma once

#include "worker/services/network/resolver.h"
#include "worker/services/network/upstream_proxy.h"

struct network {
    struct event_base *base;
    struct rules rules;
    struct host_list servers; /* Kafka, Redis and the container engine */
    struct resolver *resolver;
    struct gateway gateway;
};

/* It starts no thread before the loop runs. */
int network_open(struct event_base *base, const struct settings *settings, struct network **network,
                 struct error *error);

/* Every sandbox has been destroyed by now. Accepts NULL. */
void network_close(struct network *network);

struct resolver *network_resolver(const struct network *network);

/* False, with `not_allowed` or `invalid_job`, unless the policy permits this `sandbox.network`, which is not
 * "none". */
bool network_permits(const struct network *network, const json_t *wanted, struct problem *problem);
