/* The network's state, for the files of this folder. */
#pragma once

#include "worker/network/gateway.h"
#include "worker/network/network.h"
#include "worker/network/resolver.h"

struct network {
    struct event_base *base;
    struct rules rules;
    struct host_list servers;
    struct resolver *resolver;
    struct gateway gateway;
};
