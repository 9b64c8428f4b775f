/*
 * The endpoints' public URLs, and which endpoint a request is for.
 *
 * An endpoint's token is its secret, and its label is a digest of the token. The worker looks up labels, so
 * the time that a comparison takes reveals nothing about a token. A label also replaces the wildcard in a
 * host name.
 */
#pragma once

#include "common/base/buffer.h"

enum {
    ENDPOINT_TOKEN_LENGTH = 32,
    ENDPOINT_LABEL_LENGTH = 32,
};

#define ENDPOINT_COOKIE "sandq-endpoint="

struct base_url {
    bool is_https;
    bool has_own_origins; /* the URL has a wildcard, so each endpoint has its own origin */
    char authority[272];  /* HOST[:PORT], or what follows the wildcard */
    char path[256];       /* with no slash at its end */
};

int base_url_parse(const char *url, struct base_url *base, struct error *error);

void endpoint_label_of(struct slice token, char label[ENDPOINT_LABEL_LENGTH + 1]);

void base_url_append_origin(const struct base_url *base, const char *token, struct buffer *text);

/* The path of the endpoint's root, without its last slash. */
void base_url_append_prefix(const struct base_url *base, const char *token, struct buffer *text);

/* Gives the label in the request's Origin. False unless that is a host that the wildcard stands for. */
bool base_url_read_origin(const struct base_url *base, struct slice fields,
                          char label[ENDPOINT_LABEL_LENGTH + 1]);

struct endpoint_route {
    char label[ENDPOINT_LABEL_LENGTH + 1];
    struct slice target; /* the path within the endpoint; it may lack its first slash */
    bool has_cookie;
};

/* False for a request without a token. The caller checks whether an endpoint has the label. */
bool base_url_route(const struct base_url *base, struct slice target, struct slice fields,
                    struct endpoint_route *route);
