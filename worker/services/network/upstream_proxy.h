/* The HTTP proxy, if any, that the worker itself must go through: https_proxy and no_proxy. */
#pragma once

#include "common/base/buffer.h"
#include "worker/services/network/rules.h"

/* Zeroed is none. */
struct upstream_proxy {
    bool is_set;
    struct destination destination;
    char *login; /* the value of Proxy-Authorization, or NULL */
    struct host_list bypassed_hosts;
    struct address_range *bypassed_ranges;
    size_t bypassed_range_count;
};

/* Either text may be NULL. The error never quotes the URL. */
int upstream_proxy_parse(const char *url, const char *no_proxy, struct upstream_proxy *upstream,
                         struct error *error);
void upstream_proxy_release(struct upstream_proxy *upstream);

bool upstream_proxy_serves(const struct upstream_proxy *upstream, const struct destination *destination);

/* Appends the CONNECT request for `destination`. */
void upstream_proxy_append_request(const struct upstream_proxy *upstream,
                                   const struct destination *destination, struct buffer *request);
