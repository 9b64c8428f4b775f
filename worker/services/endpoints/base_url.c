#include "worker/services/endpoints/base_url.h"

#include "common/base/digest.h"
#include "common/base/name.h"
#include "common/http/head.h"

#include <ctype.h>
#include <stdio.h>

static bool take_start(struct slice *text, const char *start)
{
    bool is_there = http_starts_with(*text, start);
    if (is_there)
        *text = slice_skip(*text, strlen(start));
    return is_there;
}

static bool copy_plain(char *copy, size_t room, struct slice text, const char *allowed)
{
    snprintf(copy, room, "%.*s", SLICE_ARGS(text));
    return strspn(copy, allowed) == text.size;
}

int base_url_parse(const char *url, struct base_url *base, struct error *error)
{
    struct slice rest = slice_of(url);
    struct base_url made = {.is_https = take_start(&rest, "https://")};
    bool has_scheme = made.is_https || take_start(&rest, "http://");
    made.has_own_origins = take_start(&rest, "*");
    struct slice authority = http_take_until(&rest, "/");
    while (rest.size > 0 && rest.data[rest.size - 1] == '/')
        rest.size--;

    if (!has_scheme || authority.size == 0 || authority.data[0] == ':' ||
        !copy_plain(made.authority, sizeof made.authority, authority, ALPHANUMERIC ".-_:[]") ||
        !copy_plain(made.path, sizeof made.path, rest, ALPHANUMERIC ".-_~/"))
        return error_set(error, EINVAL, "'%s' is not http[s]://HOST[:PORT][/PATH] or http[s]://*.HOST[:PORT]",
                         url);
    if (made.has_own_origins && rest.size > 0)
        return error_set(error, EINVAL, "'%s' has a wildcard, so it can have no path", url);
    *base = made;
    return 0;
}

void endpoint_label_of(struct slice token, char label[ENDPOINT_LABEL_LENGTH + 1])
{
    char digest[SHA256_TEXT_SIZE];
    sha256_text(token, digest);
    memcpy(label, digest, ENDPOINT_LABEL_LENGTH);
    label[ENDPOINT_LABEL_LENGTH] = '\0';
}

void base_url_append_origin(const struct base_url *base, const char *token, struct buffer *text)
{
    char label[ENDPOINT_LABEL_LENGTH + 1] = "";
    if (base->has_own_origins)
        endpoint_label_of(slice_of(token), label);
    buffer_printf(text, "%s://%s%s", base->is_https ? "https" : "http", label, base->authority);
}

void base_url_append_prefix(const struct base_url *base, const char *token, struct buffer *text)
{
    buffer_printf(text, "%s/%s", base->path, token);
}

/* Gives the label of a HOST[:PORT]. The port is ignored, since a proxy or a tunnel in front may change it. */
static bool read_label(const struct base_url *base, struct slice authority,
                       char label[ENDPOINT_LABEL_LENGTH + 1])
{
    struct slice host = authority.data ? http_take_until(&authority, ":") : authority;
    size_t suffix_size = strcspn(base->authority, ":");
    if (!base->has_own_origins || !host.data || host.size != ENDPOINT_LABEL_LENGTH + suffix_size ||
        strncasecmp(host.data + ENDPOINT_LABEL_LENGTH, base->authority, suffix_size) != 0)
        return false;
    for (size_t i = 0; i < ENDPOINT_LABEL_LENGTH; i++)
        label[i] = (char)tolower((unsigned char)host.data[i]);
    label[ENDPOINT_LABEL_LENGTH] = '\0';
    return true;
}

bool base_url_read_origin(const struct base_url *base, struct slice fields,
                          char label[ENDPOINT_LABEL_LENGTH + 1])
{
    struct slice origin = http_find_field(fields, "Origin");
    return (take_start(&origin, "https://") || take_start(&origin, "http://")) &&
           read_label(base, origin, label);
}

static bool take_token(struct slice *target, char label[ENDPOINT_LABEL_LENGTH + 1])
{
    struct slice token = take_start(target, "/") ? http_take_until(target, "/?") : (struct slice){0};
    if (token.size != ENDPOINT_TOKEN_LENGTH)
        return false;
    endpoint_label_of(token, label);
    return true;
}

/* Any cookie of that name counts, since another endpoint's script can add one for the whole domain. */
static bool has_cookie(struct slice fields, const char *wanted)
{
    for (struct slice cookies = http_find_field(fields, "Cookie"); cookies.size > 0;) {
        struct slice cookie = http_take_item(&cookies, ";");
        char label[ENDPOINT_LABEL_LENGTH + 1] = "";
        if (take_start(&cookie, ENDPOINT_COOKIE) && cookie.size == ENDPOINT_TOKEN_LENGTH)
            endpoint_label_of(cookie, label);
        if (strcmp(label, wanted) == 0)
            return true;
    }
    return false;
}

/* A browser sends the cookie whichever page asks, because all endpoints are one site to it. */
static bool is_cross_origin(const struct base_url *base, struct slice fields, const char *own)
{
    char label[ENDPOINT_LABEL_LENGTH + 1];
    if (http_text_is(http_find_field(fields, "Sec-Fetch-Site"), "same-site"))
        return true;
    return http_find_field(fields, "Origin").data &&
           !(base_url_read_origin(base, fields, label) && strcmp(label, own) == 0);
}

static bool route_by_host(const struct base_url *base, struct slice target, struct slice fields,
                          struct endpoint_route *route)
{
    char label[ENDPOINT_LABEL_LENGTH + 1];
    if (!read_label(base, http_find_field(fields, "Host"), route->label))
        return false;
    route->has_cookie = has_cookie(fields, route->label);
    if (take_token(&route->target, label) && strcmp(label, route->label) == 0)
        return true;
    route->target = target;
    return route->has_cookie && http_starts_with(target, "/") && !is_cross_origin(base, fields, route->label);
}

bool base_url_route(const struct base_url *base, struct slice target, struct slice fields,
                    struct endpoint_route *route)
{
    *route = (struct endpoint_route){.target = target};
    if (base->has_own_origins)
        return route_by_host(base, target, fields, route);
    if (take_start(&route->target, base->path) && take_token(&route->target, route->label))
        return true;
    /* A proxy in front may have removed the base URL's path. */
    route->target = target;
    return take_token(&route->target, route->label);
}
