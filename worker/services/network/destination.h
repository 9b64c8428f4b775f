/* A host and a port, in one canonical form, and the patterns that lists of them are made of. */
#pragma once

#include "common/base/slice.h"

#include <stdint.h>

enum {
    HOST_SIZE = 254, /* the longest name in the DNS, and a NUL */
    DESTINATION_TEXT_SIZE = HOST_SIZE + sizeof "[]:65535",
    ANY_PORT = 0,
};

struct destination {
    /* A name of a-z, 0-9, '-', '_' and inner dots, or an address as address_format() writes it. */
    char host[HOST_SIZE];
    bool is_address;
    uint16_t port;
};

struct host_pattern {
    struct destination base;
    bool subdomains; /* matches every name below the base, but not the base itself */
};

/* A number from 1 to 65535. */
bool port_parse(struct slice text, uint16_t *port);

/* `host` is a name, or an address with no brackets. */
bool destination_of(struct slice host, uint16_t port, struct destination *destination);

/* HOST, HOST:PORT, [IPV6] or [IPV6]:PORT. */
bool destination_parse(struct slice text, uint16_t default_port, struct destination *destination);

/* The host of a URL with any scheme, and its port or else the scheme's. */
bool destination_of_url(const char *url, struct destination *destination);

void destination_format(const struct destination *destination, char text[DESTINATION_TEXT_SIZE]);

/* As destination_parse(), or a bare IPv6 address, or *.NAME[:PORT]. */
bool host_pattern_parse(struct slice text, struct host_pattern *pattern);

bool host_pattern_matches(const struct host_pattern *pattern, const struct destination *destination);

/* Whether `outer` has every host of `inner`, on at least one of its ports. */
bool host_pattern_admits(const struct host_pattern *outer, const struct host_pattern *inner);
