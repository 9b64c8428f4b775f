/* The network's state, for the files of this folder. */
#pragma once

#include "worker/services/network/network.h"
#include "worker/services/network/resolver.h"
#include "worker/services/network/upstream_proxy.h"

struct network {
    struct event_base *base;
    struct rules rules;
    struct host_list servers;
    struct resolver *resolver;
    struct gateway gateway;
};
