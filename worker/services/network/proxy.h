/* One sandbox's proxy: the worker's end of its tunnels (see worker/guest/channel/messages.h). */
#pragma once

#include "worker/sandbox/proxy_driver.h"
#include "worker/services/network/network.h"

extern const struct proxy_driver network_proxy;
