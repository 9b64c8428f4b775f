/*
 * The endpoints' public addresses, and which endpoint a request is for. Pure.
 *
 * A token is the secret. Its label is a digest of it, which is what the worker looks up, so that no
 * comparison takes a time that tells of the token; it is also the part of a host name that a wildcard stands
 * for.
 */
#pragma once

#include "common/base/buffer.h"

enum {
    ENDPOINT_TOKEN_LENGTH = 32,
    ENDPOINT_LABEL_LENGTH = 32,
};

#define ENDPOINT_COOKIE "sandq-endpoint="

struct site {
    bool is_https;
    bool has_own_origins; /* one for each endpoint */
    char authority[272];  /* HOST[:PORT], or what follows the wildcard */
    char path[256];       /* with no slash at its end */
};

int site_parse(const char *url, struct site *site, struct error *error);

void site_label_of(struct slice token, char label[ENDPOINT_LABEL_LENGTH + 1]);

void site_append_origin(const struct site *site, const char *token, struct buffer *text);

/* The path of the endpoint's root, without its last slash. */
void site_append_prefix(const struct site *site, const char *token, struct buffer *text);

/* False unless `authority`, a HOST[:PORT], is one that the wildcard stands for. */
bool site_read_label(const struct site *site, struct slice authority, char label[ENDPOINT_LABEL_LENGTH + 1]);

/* Likewise, for the request's Origin. */
bool site_read_origin(const struct site *site, struct slice fields, char label[ENDPOINT_LABEL_LENGTH + 1]);

struct route {
    char label[ENDPOINT_LABEL_LENGTH + 1];
    struct slice target; /* within the endpoint; it lacks its first slash if the token had none after it */
    bool has_cookie;
};

/* False for a request that shows no token. Whether an endpoint has that label is for the caller to see. */
bool site_route(const struct site *site, struct slice target, struct slice fields, struct route *route);
