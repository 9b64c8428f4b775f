/* Which URLs a worker may download. */
#pragma once

#include "worker/services/network/resolver.h"

enum {
    MAX_URL_BYTES = 8192,
};

/* A host that the operator has listed by its address needs no --fetch-private as well. */
int fetch_rules_parse(const struct settings *settings, struct rules *rules, struct error *error);

/* Gives where the URL leads, or the problem. That never quotes the URL, which may hold a secret. */
bool fetch_rules_read_url(const char *url, struct destination *destination, struct problem *problem);

/* Likewise, and also checks its host. */
bool fetch_rules_permit(const struct rules *rules, const char *url, struct destination *destination,
                        struct problem *problem);

/* A new string in the form that CURLOPT_RESOLVE takes, or NULL if there is no address. */
char *fetch_format_addresses(const struct answer *answer);
