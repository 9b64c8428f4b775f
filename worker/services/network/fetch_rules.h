/* Which URLs a worker may download. */
#pragma once

#include "worker/services/network/resolver.h"

enum {
    MAX_URL_BYTES = 8192,
};

/* A host that the operator has listed by its address needs no --fetch-private as well. */
int fetch_rules_parse(const struct settings *settings, struct network_rules *rules, struct error *error);

/* Gives the URL's destination, or a problem. The problem never quotes the URL, which may hold a secret. */
bool fetch_rules_read_url(const char *url, struct destination *destination, struct problem *problem);

/* As fetch_rules_read_url(), and also checks the host against --fetch-host. */
bool fetch_rules_permit(const struct network_rules *rules, const char *url, struct destination *destination,
                        struct problem *problem);

/*
 * Returns the addresses of `result` that may be connected to, as a new string in the form of CURLOPT_RESOLVE.
 * NULL `rules` allow all. If none is left, it returns NULL with the problem.
 */
char *fetch_rules_addresses(const struct network_rules *rules, const struct resolver *resolver,
                            const struct destination *destination, struct lookup_result *result,
                            struct problem *problem);
