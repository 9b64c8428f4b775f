#include "worker/services/endpoints/exchange.h"

#include <stdio.h>

/* Everything but allow-same-origin, without which a page has an origin that equals no other. */
#define SANDBOX_POLICY                                                                                \
    "sandbox allow-scripts allow-forms allow-modals allow-downloads allow-pointer-lock allow-popups " \
    "allow-popups-to-escape-sandbox allow-top-navigation-by-user-activation"

enum {
    FIRST_STATUS = 100,
};

static const char *const hop_fields[] = {"Connection", "Keep-Alive", "Upgrade", "TE", "HTTP2-Settings", NULL};

/* They reach beyond the endpoint, or would keep it out of an iframe. */
static const char *const refused_fields[] = {"Referrer-Policy",
                                             "Clear-Site-Data",
                                             "Strict-Transport-Security",
                                             "Origin-Agent-Cluster",
                                             "X-Frame-Options",
                                             "Alt-Svc",
                                             NULL};

/* A browser keeps these for the whole origin, or cannot load a page without an origin that has them. */
static const char *const origin_fields[] = {"NEL",
                                            "Report-To",
                                            "Service-Worker-Allowed",
                                            "Use-As-Dictionary",
                                            "Cross-Origin-Opener-Policy",
                                            "Cross-Origin-Resource-Policy",
                                            NULL};

static const char *const local_hosts[] = {"localhost", "127.0.0.1", "0.0.0.0", "[::1]", "[::]"};

static bool is_one_of(struct slice name, const char *const *names)
{
    while (*names && !http_text_is(name, *names))
        names++;
    return *names;
}

bool field_is_for_one_hop(struct slice name)
{
    return is_one_of(name, hop_fields);
}

static bool is_dropped(const struct http_field *field, const struct exchange *exchange)
{
    struct slice name = field->name;
    if (field_is_for_one_hop(name) || is_one_of(name, refused_fields) || http_starts_with(name, "X-Accel-"))
        return true;
    if (exchange->site->has_own_origins)
        return false;
    /* A browser would offer the password that one endpoint asked for to the next. */
    if (http_text_is(name, "WWW-Authenticate"))
        return !http_starts_with(field->value, "Bearer");
    return is_one_of(name, origin_fields) ||
           (exchange->is_from_own_page && http_starts_with(name, "Access-Control-"));
}

/* Only up to the end of a host or of a path's segment. */
static bool take_whole(struct slice *url, const char *start)
{
    size_t size = strlen(start);
    if (!http_starts_with(*url, start) || (url->size > size && !strchr("/?#", url->data[size])))
        return false;
    *url = http_after(*url, size);
    return true;
}

static bool take_own_origin(struct slice *url, const struct exchange *exchange)
{
    for (size_t i = 0; i < 2 * LENGTH_OF(local_hosts); i++) {
        char origin[32];
        snprintf(origin, sizeof origin, "http%s://%s:%u", i % 2 ? "s" : "", local_hosts[i / 2],
                 exchange->port);
        if (take_whole(url, origin))
            return true;
    }
    AUTO_BUFFER struct buffer origin = {0};
    site_append_origin(exchange->site, exchange->token, &origin);
    if (!exchange->site->has_own_origins)
        site_append_prefix(exchange->site, exchange->token, &origin);
    return take_whole(url, buffer_slice(&origin).data);
}

/* Browsers read a backslash as a slash and %2e as a dot, and skip tabs. */
static bool may_climb(struct slice url)
{
    for (struct slice path = http_take_until(&url, "?#"); path.size > 0; path = http_after(path, 1))
        if (http_starts_with(path, "..") || http_starts_with(path, "%2e") || strchr("\\\t", path.data[0]))
            return true;
    return false;
}

/* Returns whether it is sure to lead to this same endpoint. */
static bool append_location(struct slice url, const struct exchange *exchange, struct buffer *onward)
{
    AUTO_BUFFER struct buffer prefix = {0};
    bool is_own =
        take_own_origin(&url, exchange) || (http_starts_with(url, "/") && !http_starts_with(url, "//"));
    if (is_own) {
        site_append_prefix(exchange->site, exchange->token, &prefix);
        take_whole(&url, buffer_slice(&prefix).data);
        buffer_append_text(&prefix, http_starts_with(url, "/") ? "" : "/");
    }
    buffer_printf(onward, "Location: %s%.*s\r\n", buffer_slice(&prefix).data, TEXT(url));

    struct slice rest = url;
    http_take_until(&rest, ":/?#");
    return (is_own || !(http_starts_with(rest, ":") || http_starts_with(url, "/"))) && !may_climb(url);
}

/* A cookie is the endpoint's alone, and that of all its paths, which the app knows by other names. */
static void append_cookie(struct slice cookie, const struct exchange *exchange, struct buffer *onward)
{
    struct slice pair = http_take_item(&cookie, ";");
    buffer_printf(onward, "Set-Cookie: %s%.*s; Path=", exchange->marks_cookies ? APP_COOKIE_PREFIX : "",
                  TEXT(pair));
    if (!exchange->site->has_own_origins)
        site_append_prefix(exchange->site, exchange->token, onward);
    buffer_append_text(onward, "/");
    while (cookie.size > 0) {
        struct slice attribute = http_take_item(&cookie, ";");
        if (!http_starts_with(attribute, "Path") && !http_starts_with(attribute, "Domain"))
            buffer_printf(onward, "; %.*s", TEXT(attribute));
    }
    buffer_append_text(onward, "\r\n");
}

/* Returns whether the response may send the client out of the endpoint. */
static bool append_fields(struct slice fields, const struct exchange *exchange, struct buffer *onward)
{
    bool leaves = false;
    for (struct http_field field; http_take_field(&fields, &field);) {
        if (http_text_is(field.name, "Location"))
            leaves |= !append_location(field.value, exchange, onward);
        else if (http_text_is(field.name, "Set-Cookie"))
            append_cookie(field.value, exchange, onward);
        else if (!is_dropped(&field, exchange))
            buffer_printf(onward, "%.*s: %.*s\r\n", TEXT(field.name), TEXT(field.value));
    }
    return leaves;
}

/* connect-src names no host, since a policy cannot name an IPv6 address, and a tunnel changes the host. */
static void append_shared_origin_guards(const struct exchange *exchange, struct buffer *onward)
{
    buffer_append_text(onward, "Referrer-Policy: no-referrer\r\nVary: Origin\r\n"
                               "Content-Security-Policy: " SANDBOX_POLICY);
    if (exchange->token) {
        const char *path = exchange->site->path;
        buffer_printf(onward, "; connect-src http://*:*%s/%s/ ws://*:*%s/%s/ data: blob:%s", path,
                      exchange->token, path, exchange->token, exchange->site->is_https ? "" : " https: wss:");
    }
    buffer_append_text(onward, "\r\n");
}

static void append_own_origin_guards(const struct exchange *exchange, struct buffer *onward)
{
    buffer_append_text(onward, "Referrer-Policy: strict-origin\r\nOrigin-Agent-Cluster: ?1\r\n");
    if (!exchange->needs_cookie)
        return;
    /* Only such a cookie is kept in another site's iframe, and only a secure origin may set one. */
    const char *authority = exchange->site->authority, *name = strrchr(authority, '.');
    bool is_secure =
        exchange->site->is_https ||
        (name && (strcmp(name, ".localhost") == 0 || http_starts_with(slice_of(name), ".localhost:")));
    buffer_printf(onward, "Set-Cookie: " ENDPOINT_COOKIE "%s; Path=/; HttpOnly%s\r\n", exchange->token,
                  is_secure ? "; Secure; SameSite=None; Partitioned" : "");
}

/* After a redirect connect-src ignores paths, so one that `leaves` is not for the page's scripts to follow.
 */
static void append_guards(const struct exchange *exchange, bool leaves, struct buffer *onward)
{
    if (exchange->site->has_own_origins)
        append_own_origin_guards(exchange, onward);
    else
        append_shared_origin_guards(exchange, onward);
    if (exchange->is_from_own_page && !leaves)
        buffer_append_text(onward,
                           "Access-Control-Allow-Origin: null\r\nAccess-Control-Allow-Credentials: true\r\n"
                           "Access-Control-Expose-Headers: *\r\n");
}

/* What is left of the request's body would be taken for the next request. */
static bool must_close(const struct exchange *exchange)
{
    return exchange->is_last || exchange->request_body.state != BODY_DONE ||
           exchange->response_body.state == BODY_UNTIL_END;
}

static const char *read_body(int status, struct slice fields, struct exchange *exchange)
{
    struct body body = body_of(fields, BODY_UNTIL_END);
    if (body.state == BODY_BAD)
        return "the response's Content-Length or Transfer-Encoding is not valid";
    if (status == HTTP_SWITCHING_PROTOCOLS) {
        if (!exchange->is_websocket)
            return "the server switched protocols unasked";
        exchange->request_body = exchange->response_body = (struct body){.state = BODY_UNTIL_END};
    } else if (status >= HTTP_FIRST_FINAL_STATUS && status != REPLY_NO_CONTENT &&
               status != REPLY_NOT_MODIFIED && !exchange->is_head) {
        exchange->response_body = body;
    }
    return NULL;
}

static const char *rewrite_head(const struct http_head *head, struct exchange *exchange,
                                struct app_response *response, struct buffer *onward)
{
    struct slice phrase;
    int status = http_head_read_status(head, &phrase);
    if (status < FIRST_STATUS || http_has_control_character(phrase) || !http_fields_are_plain(head->fields))
        return "the server's answer is not HTTP/1.x";
    const char *fault = read_body(status, head->fields, exchange);
    response->size = head->size;
    response->is_interim = status < HTTP_FIRST_FINAL_STATUS && status != HTTP_SWITCHING_PROTOCOLS;
    if (fault || (response->is_interim && exchange->is_http_1_0))
        return fault;

    /* An interim response has no fields, so that nothing comes before the guards. */
    buffer_printf(onward, "HTTP/1.1 %d %.*s\r\n", status, TEXT(phrase));
    if (!response->is_interim) {
        bool leaves = append_fields(head->fields, exchange, onward);
        append_guards(exchange, leaves && status / 100 == 3, onward);
        exchange->is_last = must_close(exchange);
        if (status == HTTP_SWITCHING_PROTOCOLS)
            buffer_append_text(onward, "Upgrade: websocket\r\nConnection: Upgrade\r\n");
        else if (exchange->is_last)
            buffer_append_text(onward, "Connection: close\r\n");
    }
    buffer_append_text(onward, "\r\n");
    return NULL;
}

enum parse_result response_rewrite(struct slice bytes, struct exchange *exchange,
                                   struct app_response *response, struct buffer *onward)
{
    struct http_head head;
    enum parse_result found = http_head_find(bytes, &head);
    if (found == PARSE_INCOMPLETE)
        return found;
    response->fault = found == PARSE_BAD ? "the response's head is longer than 32 KiB"
                                         : rewrite_head(&head, exchange, response, onward);
    return response->fault ? PARSE_BAD : PARSE_DONE;
}

void response_append_own(struct exchange *exchange, enum reply_status status, const char *fields,
                         const char *reason, struct buffer *reply)
{
    exchange->is_last = must_close(exchange);
    buffer_printf(reply, "HTTP/1.1 %d sandq: %s\r\n%sCache-Control: no-store\r\n", status, reason, fields);
    append_guards(exchange, false, reply);
    if (status != REPLY_NO_CONTENT)
        buffer_printf(reply, "Content-Type: text/plain\r\nContent-Length: %zu\r\n",
                      strlen("sandq: \n") + strlen(reason));
    buffer_append_text(reply, exchange->is_last ? "Connection: close\r\n\r\n" : "\r\n");
    if (status != REPLY_NO_CONTENT && !exchange->is_head)
        buffer_printf(reply, "sandq: %s\n", reason);
}
