/* The HTTP proxy, if any, that the worker itself must go through: https_proxy and no_proxy. */
#pragma once

#include "common/base/buffer.h"
#include "worker/services/network/rules.h"

/* Zeroed is none. */
struct gateway {
    bool is_set;
    struct destination destination;
    char *login; /* the value of Proxy-Authorization, or NULL */
    struct host_list bypassed_hosts;
    struct address_range *bypassed_ranges;
    size_t bypassed_range_count;
};

/* Either text may be NULL. The error never quotes the URL. */
int gateway_parse(const char *url, const char *no_proxy, struct gateway *gateway, struct error *error);
void gateway_release(struct gateway *gateway);

bool gateway_serves(const struct gateway *gateway, const struct destination *destination);

/* Appends the CONNECT that asks it for `destination`. */
void gateway_append_request(const struct gateway *gateway, const struct destination *destination,
                            struct buffer *request);
