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
        *text = http_after(*text, strlen(start));
    return is_there;
}

static bool copy_plain(char *copy, size_t room, struct slice text, const char *allowed)
{
    snprintf(copy, room, "%.*s", (int)text.size, text.data);
    return strspn(copy, allowed) == text.size;
}

int site_parse(const char *url, struct site *site, struct error *error)
{
    struct slice rest = slice_of(url);
    struct site made = {.is_https = take_start(&rest, "https://")};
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
    *site = made;
    return 0;
}

void site_label_of(struct slice token, char label[ENDPOINT_LABEL_LENGTH + 1])
{
    char digest[SHA256_TEXT_SIZE];
    sha256_text(token, digest);
    memcpy(label, digest, ENDPOINT_LABEL_LENGTH);
    label[ENDPOINT_LABEL_LENGTH] = '\0';
}

void site_append_origin(const struct site *site, const char *token, struct buffer *text)
{
    char label[ENDPOINT_LABEL_LENGTH + 1] = "";
    if (site->has_own_origins)
        site_label_of(slice_of(token), label);
    buffer_printf(text, "%s://%s%s", site->is_https ? "https" : "http", label, site->authority);
}

void site_append_prefix(const struct site *site, const char *token, struct buffer *text)
{
    buffer_printf(text, "%s/%s", site->path, token);
}

/* The port is left out, since a proxy or a tunnel in front may change it. */
bool site_read_label(const struct site *site, struct slice authority, char label[ENDPOINT_LABEL_LENGTH + 1])
{
    struct slice host = authority.data ? http_take_until(&authority, ":") : authority;
    size_t suffix_size = strcspn(site->authority, ":");
    if (!site->has_own_origins || !host.data || host.size != ENDPOINT_LABEL_LENGTH + suffix_size ||
        strncasecmp(host.data + ENDPOINT_LABEL_LENGTH, site->authority, suffix_size) != 0)
        return false;
    for (size_t i = 0; i < ENDPOINT_LABEL_LENGTH; i++)
        label[i] = (char)tolower((unsigned char)host.data[i]);
    label[ENDPOINT_LABEL_LENGTH] = '\0';
    return true;
}

bool site_read_origin(const struct site *site, struct slice fields, char label[ENDPOINT_LABEL_LENGTH + 1])
{
    struct slice origin = http_find_field(fields, "Origin");
    return (take_start(&origin, "https://") || take_start(&origin, "http://")) &&
           site_read_label(site, origin, label);
}

static bool take_token(struct slice *target, char label[ENDPOINT_LABEL_LENGTH + 1])
{
    struct slice token = take_start(target, "/") ? http_take_until(target, "/?") : (struct slice){0};
    if (token.size == ENDPOINT_TOKEN_LENGTH)
        site_label_of(token, label);
    return token.size == ENDPOINT_TOKEN_LENGTH;
}

/* Any of that name will do, since a sibling's script can add one for the whole domain. */
static bool has_cookie(struct slice fields, const char *wanted)
{
    for (struct slice cookies = http_find_field(fields, "Cookie"); cookies.size > 0;) {
        struct slice cookie = http_take_item(&cookies, ";");
        char label[ENDPOINT_LABEL_LENGTH + 1] = "";
        if (take_start(&cookie, ENDPOINT_COOKIE) && cookie.size == ENDPOINT_TOKEN_LENGTH)
            site_label_of(cookie, label);
        if (strcmp(label, wanted) == 0)
            return true;
    }
    return false;
}

/* A browser sends the cookie whichever page asks, and siblings are one site to it. */
static bool is_from_elsewhere(const struct site *site, struct slice fields, const char *own)
{
    char label[ENDPOINT_LABEL_LENGTH + 1];
    if (http_text_is(http_find_field(fields, "Sec-Fetch-Site"), "same-site"))
        return true;
    return http_find_field(fields, "Origin").data &&
           !(site_read_origin(site, fields, label) && strcmp(label, own) == 0);
}

static bool route_by_host(const struct site *site, struct slice target, struct slice fields,
                          struct route *route)
{
    char label[ENDPOINT_LABEL_LENGTH + 1];
    if (!site_read_label(site, http_find_field(fields, "Host"), route->label))
        return false;
    route->has_cookie = has_cookie(fields, route->label);
    if (take_token(&route->target, label) && strcmp(label, route->label) == 0)
        return true;
    route->target = target;
    return route->has_cookie && http_starts_with(target, "/") &&
           !is_from_elsewhere(site, fields, route->label);
}

bool site_route(const struct site *site, struct slice target, struct slice fields, struct route *route)
{
    *route = (struct route){.target = target};
    if (site->has_own_origins)
        return route_by_host(site, target, fields, route);
    if (take_start(&route->target, site->path) && take_token(&route->target, route->label))
        return true;
    /* A proxy in front may have taken the site's path off. */
    route->target = target;
    return take_token(&route->target, route->label);
}
