#include "worker/services/endpoints/rewrite.h"

#include <ctype.h>
#include <stdio.h>

static const char *const hop_fields[] = {"Connection", "Keep-Alive", "Upgrade", "TE", "HTTP2-Settings", NULL};

static bool lists(struct slice fields, const char *name, const char *item)
{
    for (struct http_field field; http_take_field(&fields, &field);)
        while (http_text_is(field.name, name) && field.value.size > 0)
            if (http_text_is(http_take_item(&field.value, ","), item))
                return true;
    return false;
}

static enum parse_result refuse(struct client_request *request, enum http_status status, const char *fault)
{
    request->refusal = status;
    request->fault = fault;
    return PARSE_BAD;
}

/* A page can change User-Agent in some browsers, but its request then has an Origin. */
static bool is_from_a_browser(struct slice fields)
{
    return http_starts_with(http_find_field(fields, "User-Agent"), "Mozilla/") ||
           http_find_field(fields, "Origin").data || http_find_field(fields, "Sec-Fetch-Site").data;
}

static const char *read_head(struct client_request *request, struct exchange *exchange)
{
    struct slice fields = request->head.fields;
    const char *fault = http_head_read_request_line(&request->head, &request->line);
    if (fault)
        return fault;
    if (!http_fields_are_plain(fields))
        return "a header field is malformed";
    exchange->is_head = slice_is(request->line.method, "HEAD");
    exchange->is_http_1_0 = slice_is(request->line.version, "HTTP/1.0");
    exchange->request_body = body_of(fields, BODY_DONE);
    enum body_state body = exchange->request_body.state;
    if (body == BODY_BAD || (body == BODY_CHUNK_START && exchange->is_http_1_0))
        return "a body needs either one Content-Length or, in HTTP/1.1, Transfer-Encoding: chunked";

    /* Any other protocol, such as HTTP/2, would carry requests whose tokens and heads nobody checks. */
    exchange->is_websocket = lists(fields, "Upgrade", "websocket") && body == BODY_DONE;
    exchange->is_last = exchange->is_http_1_0 || lists(fields, "Connection", "close");
    exchange->is_from_own_page =
        !exchange->site->has_own_origins && slice_is(http_find_field(fields, "Origin"), "null");
    exchange->marks_cookies = !exchange->site->has_own_origins && is_from_a_browser(fields);
    return NULL;
}

enum parse_result request_parse(struct slice bytes, const struct site *site, struct client_request *request,
                                struct exchange *exchange)
{
    *exchange = (struct exchange){.site = site, .is_last = true};
    /* Such as TLS, whose client would wait for an answer without ever ending a line. */
    if (bytes.size > 0 && !isalpha((unsigned char)bytes.data[0]))
        return refuse(request, HTTP_BAD_REQUEST, "this port speaks plain HTTP");
    enum parse_result found = http_head_find(bytes, &request->head);
    if (found == PARSE_BAD)
        return refuse(request, HTTP_HEAD_TOO_LARGE, "the request's head is longer than 32 KiB");
    const char *fault = found == PARSE_DONE ? read_head(request, exchange) : NULL;
    return fault ? refuse(request, HTTP_BAD_REQUEST, fault) : found;
}

/* A page without an origin is a stranger even to its own server, which has no reason to expect that. */
static bool answer_preflight(const struct client_request *request, struct exchange *exchange,
                             struct buffer *reply)
{
    struct slice method = http_find_field(request->head.fields, "Access-Control-Request-Method");
    struct slice names = http_find_field(request->head.fields, "Access-Control-Request-Headers");
    if (!exchange->is_from_own_page || !method.data || !slice_is(request->line.method, "OPTIONS"))
        return false;
    AUTO_BUFFER struct buffer fields = {0};
    buffer_printf(&fields, "Access-Control-Allow-Methods: %.*s\r\nAccess-Control-Max-Age: 600\r\n",
                  SLICE_ARGS(method));
    if (names.data)
        buffer_printf(&fields, "Access-Control-Allow-Headers: %.*s\r\n", SLICE_ARGS(names));
    response_append_own(exchange, HTTP_NO_CONTENT, buffer_slice(&fields).data, "allowed", reply);
    return true;
}

/* Without the slash, a page's relative links would leave the endpoint. */
static bool add_slash(const struct route *route, struct exchange *exchange, struct buffer *reply)
{
    if (http_starts_with(route->target, "/") || exchange->is_websocket)
        return false;
    AUTO_BUFFER struct buffer fields = {0};
    buffer_append_text(&fields, "Location: ");
    site_append_prefix(exchange->site, exchange->token, &fields);
    buffer_printf(&fields, "/%.*s\r\n", SLICE_ARGS(route->target));
    response_append_own(exchange, HTTP_TEMPORARY_REDIRECT, buffer_slice(&fields).data,
                        "the address ends in a slash", reply);
    return true;
}

bool request_answer(const struct client_request *request, const struct route *route,
                    struct exchange *exchange, struct buffer *reply)
{
    return answer_preflight(request, exchange, reply) || add_slash(route, exchange, reply);
}

static bool drops_request_field(const struct http_field *field, const struct exchange *exchange)
{
    if (http_text_is(field->name, "Referer"))
        return memmem(field->value.data, field->value.size, exchange->token, ENDPOINT_TOKEN_LENGTH);
    if (http_text_is(field->name, "Origin"))
        return exchange->is_from_own_page;
    if (http_text_is(field->name, "Host") || http_text_is(field->name, "X-Forwarded-Prefix"))
        return !exchange->site->has_own_origins;
    return http_text_is_one_of(field->name, hop_fields) || http_starts_with(field->name, "Proxy-");
}

/* Servers that check Host and Origin accept these, as they would on a developer's own machine. */
static void append_local_names(const struct exchange *exchange, struct buffer *onward)
{
    buffer_printf(onward, "Host: localhost:%u\r\n", exchange->port);
    if (exchange->is_from_own_page)
        buffer_printf(onward, "Origin: http://localhost:%u\r\n", exchange->port);
    buffer_append_text(onward, "X-Forwarded-Prefix: ");
    site_append_prefix(exchange->site, exchange->token, onward);
    buffer_append_text(onward, "\r\n");
}

static void append_own_cookies(struct slice cookies, struct buffer *onward)
{
    bool has_any = false;
    while (cookies.size > 0) {
        struct slice cookie = http_take_item(&cookies, ";");
        if (http_starts_with(cookie, APP_COOKIE_PREFIX))
            buffer_printf(onward, "%s%.*s", TAKE_AND_LEAVE(has_any, true) ? "; " : "Cookie: ",
                          SLICE_ARGS(http_after(cookie, strlen(APP_COOKIE_PREFIX))));
    }
    buffer_append_text(onward, has_any ? "\r\n" : "");
}

void request_rewrite(const struct client_request *request, const struct route *route,
                     const struct exchange *exchange, struct buffer *onward)
{
    buffer_printf(onward, "%.*s %s%.*s %.*s\r\n", SLICE_ARGS(request->line.method),
                  http_starts_with(route->target, "/") ? "" : "/", SLICE_ARGS(route->target),
                  SLICE_ARGS(request->line.version));
    if (!exchange->site->has_own_origins)
        append_local_names(exchange, onward);
    struct slice fields = request->head.fields;
    for (struct http_field field; http_take_field(&fields, &field);) {
        if (exchange->marks_cookies && http_text_is(field.name, "Cookie"))
            append_own_cookies(field.value, onward);
        else if (!drops_request_field(&field, exchange))
            buffer_printf(onward, "%.*s: %.*s\r\n", SLICE_ARGS(field.name), SLICE_ARGS(field.value));
    }
    buffer_append_text(onward, exchange->is_websocket ? "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
                                                      : "Connection: close\r\n\r\n");
}

/* Everything but allow-same-origin, without which a page has an origin that equals no other. */
#define SANDBOX_POLICY                                                                                \
    "sandbox allow-scripts allow-forms allow-modals allow-downloads allow-pointer-lock allow-popups " \
    "allow-popups-to-escape-sandbox allow-top-navigation-by-user-activation"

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

static bool drops_response_field(const struct http_field *field, const struct exchange *exchange)
{
    struct slice name = field->name;
    if (http_text_is_one_of(name, hop_fields) || http_text_is_one_of(name, refused_fields) ||
        http_starts_with(name, "X-Accel-"))
        return true;
    if (exchange->site->has_own_origins)
        return false;
    /* A browser would offer the password that one endpoint asked for to the next. */
    if (http_text_is(name, "WWW-Authenticate"))
        return !http_starts_with(field->value, "Bearer");
    return http_text_is_one_of(name, origin_fields) ||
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
    buffer_printf(onward, "Location: %s%.*s\r\n", buffer_slice(&prefix).data, SLICE_ARGS(url));

    struct slice rest = url;
    http_take_until(&rest, ":/?#");
    return (is_own || !(http_starts_with(rest, ":") || http_starts_with(url, "/"))) && !may_climb(url);
}

/* A cookie is the endpoint's alone, and that of all its paths, which the app knows by other names. */
static void append_cookie(struct slice cookie, const struct exchange *exchange, struct buffer *onward)
{
    struct slice pair = http_take_item(&cookie, ";");
    buffer_printf(onward, "Set-Cookie: %s%.*s; Path=", exchange->marks_cookies ? APP_COOKIE_PREFIX : "",
                  SLICE_ARGS(pair));
    if (!exchange->site->has_own_origins)
        site_append_prefix(exchange->site, exchange->token, onward);
    buffer_append_text(onward, "/");
    while (cookie.size > 0) {
        struct slice attribute = http_take_item(&cookie, ";");
        if (!http_starts_with(attribute, "Path") && !http_starts_with(attribute, "Domain"))
            buffer_printf(onward, "; %.*s", SLICE_ARGS(attribute));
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
        else if (!drops_response_field(&field, exchange))
            buffer_printf(onward, "%.*s: %.*s\r\n", SLICE_ARGS(field.name), SLICE_ARGS(field.value));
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
    } else if (status >= HTTP_OK && status != HTTP_NO_CONTENT && status != HTTP_NOT_MODIFIED &&
               !exchange->is_head) {
        exchange->response_body = body;
    }
    return NULL;
}

static const char *rewrite_head(const struct http_head *head, struct exchange *exchange,
                                struct app_response *response, struct buffer *onward)
{
    struct slice phrase;
    int status = http_head_read_status(head, &phrase);
    if (status < HTTP_CONTINUE || http_has_control_character(phrase) || !http_fields_are_plain(head->fields))
        return "the server's answer is not HTTP/1.x";
    const char *fault = read_body(status, head->fields, exchange);
    response->size = head->size;
    response->is_interim = status < HTTP_OK && status != HTTP_SWITCHING_PROTOCOLS;
    if (fault || (response->is_interim && exchange->is_http_1_0))
        return fault;

    /* An interim response has no fields, so that nothing comes before the guards. */
    buffer_printf(onward, "HTTP/1.1 %d %.*s\r\n", status, SLICE_ARGS(phrase));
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

void response_append_own(struct exchange *exchange, enum http_status status, const char *fields,
                         const char *reason, struct buffer *reply)
{
    exchange->is_last = must_close(exchange);
    buffer_printf(reply, "HTTP/1.1 %d sandq: %s\r\n%sCache-Control: no-store\r\n", status, reason, fields);
    append_guards(exchange, false, reply);
    if (status != HTTP_NO_CONTENT)
        buffer_printf(reply, "Content-Type: text/plain\r\nContent-Length: %zu\r\n",
                      strlen("sandq: \n") + strlen(reason));
    buffer_append_text(reply, exchange->is_last ? "Connection: close\r\n\r\n" : "\r\n");
    if (status != HTTP_NO_CONTENT && !exchange->is_head)
        buffer_printf(reply, "sandq: %s\n", reason);
}
