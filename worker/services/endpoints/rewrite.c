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

static enum parse_result refuse(struct request_head *request, enum http_status status, const char *fault)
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

static const char *read_head(struct request_head *request, struct relayed_request *relayed)
{
    struct slice fields = request->head.fields;
    const char *fault = http_head_read_request_line(&request->head, &request->line);
    if (fault)
        return fault;
    if (!http_fields_are_plain(fields))
        return "a header field is malformed";
    relayed->is_head = slice_is(request->line.method, "HEAD");
    relayed->is_http_1_0 = slice_is(request->line.version, "HTTP/1.0");
    relayed->request_body = http_body_of(fields, BODY_DONE);
    enum http_body_state body = relayed->request_body.state;
    if (body == BODY_BAD || (body == BODY_CHUNK_START && relayed->is_http_1_0))
        return "a body needs either one Content-Length or, in HTTP/1.1, Transfer-Encoding: chunked";

    /* Any other protocol, such as HTTP/2, would carry requests whose tokens and heads nobody checks. */
    relayed->is_websocket = lists(fields, "Upgrade", "websocket") && body == BODY_DONE;
    relayed->is_last = relayed->is_http_1_0 || lists(fields, "Connection", "close");
    relayed->is_from_own_page =
        !relayed->base_url->has_own_origins && slice_is(http_find_field(fields, "Origin"), "null");
    relayed->marks_cookies = !relayed->base_url->has_own_origins && is_from_a_browser(fields);
    return NULL;
}

enum parse_result request_parse(struct slice bytes, const struct base_url *base_url,
                                struct request_head *request, struct relayed_request *relayed)
{
    *relayed = (struct relayed_request){.base_url = base_url, .is_last = true};
    /* A TLS client would wait for a response without ever ending a line. */
    if (bytes.size > 0 && !isalpha((unsigned char)bytes.data[0]))
        return refuse(request, HTTP_BAD_REQUEST, "this port speaks plain HTTP");
    enum parse_result found = http_head_find(bytes, &request->head);
    if (found == PARSE_BAD)
        return refuse(request, HTTP_HEAD_TOO_LARGE, "the request's head is longer than 32 KiB");
    const char *fault = found == PARSE_DONE ? read_head(request, relayed) : NULL;
    return fault ? refuse(request, HTTP_BAD_REQUEST, fault) : found;
}

/* A page without an origin is cross-origin even to its own app, so the worker allows its preflights. */
static bool reply_to_preflight(const struct request_head *request, struct relayed_request *relayed,
                               struct buffer *reply)
{
    struct slice method = http_find_field(request->head.fields, "Access-Control-Request-Method");
    struct slice names = http_find_field(request->head.fields, "Access-Control-Request-Headers");
    if (!relayed->is_from_own_page || !method.data || !slice_is(request->line.method, "OPTIONS"))
        return false;
    AUTO_BUFFER struct buffer fields = {0};
    buffer_printf(&fields, "Access-Control-Allow-Methods: %.*s\r\nAccess-Control-Max-Age: 600\r\n",
                  SLICE_ARGS(method));
    if (names.data)
        buffer_printf(&fields, "Access-Control-Allow-Headers: %.*s\r\n", SLICE_ARGS(names));
    response_append_own(relayed, HTTP_NO_CONTENT, buffer_slice(&fields).data, "allowed", reply);
    return true;
}

/* Without the slash, a page's relative links would leave the endpoint. */
static bool add_slash(const struct endpoint_route *route, struct relayed_request *relayed,
                      struct buffer *reply)
{
    if (http_starts_with(route->target, "/") || relayed->is_websocket)
        return false;
    AUTO_BUFFER struct buffer fields = {0};
    buffer_append_text(&fields, "Location: ");
    base_url_append_prefix(relayed->base_url, relayed->token, &fields);
    buffer_printf(&fields, "/%.*s\r\n", SLICE_ARGS(route->target));
    response_append_own(relayed, HTTP_TEMPORARY_REDIRECT, buffer_slice(&fields).data,
                        "the address ends in a slash", reply);
    return true;
}

bool request_reply_directly(const struct request_head *request, const struct endpoint_route *route,
                            struct relayed_request *relayed, struct buffer *reply)
{
    return reply_to_preflight(request, relayed, reply) || add_slash(route, relayed, reply);
}

static bool drops_request_field(const struct http_field *field, const struct relayed_request *relayed)
{
    if (http_text_is(field->name, "Referer"))
        return memmem(field->value.data, field->value.size, relayed->token, ENDPOINT_TOKEN_LENGTH);
    if (http_text_is(field->name, "Origin"))
        return relayed->is_from_own_page;
    if (http_text_is(field->name, "Host") || http_text_is(field->name, "X-Forwarded-Prefix"))
        return !relayed->base_url->has_own_origins;
    return http_text_is_one_of(field->name, hop_fields) || http_starts_with(field->name, "Proxy-");
}

/* Servers that check Host and Origin accept these, as they would on a developer's own machine. */
static void append_local_names(const struct relayed_request *relayed, struct buffer *onward)
{
    buffer_printf(onward, "Host: localhost:%u\r\n", relayed->port);
    if (relayed->is_from_own_page)
        buffer_printf(onward, "Origin: http://localhost:%u\r\n", relayed->port);
    buffer_append_text(onward, "X-Forwarded-Prefix: ");
    base_url_append_prefix(relayed->base_url, relayed->token, onward);
    buffer_append_text(onward, "\r\n");
}

static void append_own_cookies(struct slice cookies, struct buffer *onward)
{
    bool has_any = false;
    while (cookies.size > 0) {
        struct slice cookie = http_take_item(&cookies, ";");
        if (http_starts_with(cookie, APP_COOKIE_PREFIX))
            buffer_printf(onward, "%s%.*s", TAKE_AND_LEAVE(has_any, true) ? "; " : "Cookie: ",
                          SLICE_ARGS(slice_skip(cookie, strlen(APP_COOKIE_PREFIX))));
    }
    buffer_append_text(onward, has_any ? "\r\n" : "");
}

void request_rewrite(const struct request_head *request, const struct endpoint_route *route,
                     const struct relayed_request *relayed, struct buffer *onward)
{
    buffer_printf(onward, "%.*s %s%.*s %.*s\r\n", SLICE_ARGS(request->line.method),
                  http_starts_with(route->target, "/") ? "" : "/", SLICE_ARGS(route->target),
                  SLICE_ARGS(request->line.version));
    if (!relayed->base_url->has_own_origins)
        append_local_names(relayed, onward);
    struct slice fields = request->head.fields;
    for (struct http_field field; http_take_field(&fields, &field);) {
        if (relayed->marks_cookies && http_text_is(field.name, "Cookie"))
            append_own_cookies(field.value, onward);
        else if (!drops_request_field(&field, relayed))
            buffer_printf(onward, "%.*s: %.*s\r\n", SLICE_ARGS(field.name), SLICE_ARGS(field.value));
    }
    buffer_append_text(onward, relayed->is_websocket ? "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
                                                     : "Connection: close\r\n\r\n");
}

/* This allows everything but allow-same-origin, so a page gets an origin that equals no other. */
#define SANDBOX_POLICY                                                                                \
    "sandbox allow-scripts allow-forms allow-modals allow-downloads allow-pointer-lock allow-popups " \
    "allow-popups-to-escape-sandbox allow-top-navigation-by-user-activation"

/* These fields have effects beyond the endpoint, or would keep it out of an iframe. */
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

static bool drops_response_field(const struct http_field *field, const struct relayed_request *relayed)
{
    struct slice name = field->name;
    if (http_text_is_one_of(name, hop_fields) || http_text_is_one_of(name, refused_fields) ||
        http_starts_with(name, "X-Accel-"))
        return true;
    if (relayed->base_url->has_own_origins)
        return false;
    /* A browser would offer the password that one endpoint asked for to the next. */
    if (http_text_is(name, "WWW-Authenticate"))
        return !http_starts_with(field->value, "Bearer");
    return http_text_is_one_of(name, origin_fields) ||
           (relayed->is_from_own_page && http_starts_with(name, "Access-Control-"));
}

/* Takes `start` off the URL, but only if it ends where a host or a path segment does. */
static bool take_whole(struct slice *url, const char *start)
{
    size_t size = strlen(start);
    if (!http_starts_with(*url, start) || (url->size > size && !strchr("/?#", url->data[size])))
        return false;
    *url = slice_skip(*url, size);
    return true;
}

static bool take_own_origin(struct slice *url, const struct relayed_request *relayed)
{
    for (size_t i = 0; i < 2 * LENGTH_OF(local_hosts); i++) {
        char origin[32];
        snprintf(origin, sizeof origin, "http%s://%s:%u", i % 2 ? "s" : "", local_hosts[i / 2],
                 relayed->port);
        if (take_whole(url, origin))
            return true;
    }
    AUTO_BUFFER struct buffer origin = {0};
    base_url_append_origin(relayed->base_url, relayed->token, &origin);
    if (!relayed->base_url->has_own_origins)
        base_url_append_prefix(relayed->base_url, relayed->token, &origin);
    return take_whole(url, buffer_slice(&origin).data);
}

/* Browsers read a backslash as a slash and %2e as a dot, and skip tabs. */
static bool may_leave_path(struct slice url)
{
    for (struct slice path = http_take_until(&url, "?#"); path.size > 0; path = slice_skip(path, 1))
        if (http_starts_with(path, "..") || http_starts_with(path, "%2e") || strchr("\\\t", path.data[0]))
            return true;
    return false;
}

/* Returns whether the URL is sure to lead to this same endpoint. */
static bool append_location(struct slice url, const struct relayed_request *relayed, struct buffer *onward)
{
    AUTO_BUFFER struct buffer prefix = {0};
    bool is_own =
        take_own_origin(&url, relayed) || (http_starts_with(url, "/") && !http_starts_with(url, "//"));
    if (is_own) {
        base_url_append_prefix(relayed->base_url, relayed->token, &prefix);
        take_whole(&url, buffer_slice(&prefix).data);
        buffer_append_text(&prefix, http_starts_with(url, "/") ? "" : "/");
    }
    buffer_printf(onward, "Location: %s%.*s\r\n", buffer_slice(&prefix).data, SLICE_ARGS(url));

    struct slice rest = url;
    http_take_until(&rest, ":/?#");
    return (is_own || !(http_starts_with(rest, ":") || http_starts_with(url, "/"))) && !may_leave_path(url);
}

/* A cookie is limited to its endpoint. It covers all paths there, since the app knows them by other names. */
static void append_cookie(struct slice cookie, const struct relayed_request *relayed, struct buffer *onward)
{
    struct slice pair = http_take_item(&cookie, ";");
    buffer_printf(onward, "Set-Cookie: %s%.*s; Path=", relayed->marks_cookies ? APP_COOKIE_PREFIX : "",
                  SLICE_ARGS(pair));
    if (!relayed->base_url->has_own_origins)
        base_url_append_prefix(relayed->base_url, relayed->token, onward);
    buffer_append_text(onward, "/");
    while (cookie.size > 0) {
        struct slice attribute = http_take_item(&cookie, ";");
        if (!http_starts_with(attribute, "Path") && !http_starts_with(attribute, "Domain"))
            buffer_printf(onward, "; %.*s", SLICE_ARGS(attribute));
    }
    buffer_append_text(onward, "\r\n");
}

/* Returns whether the response may send the client out of the endpoint. */
static bool append_fields(struct slice fields, const struct relayed_request *relayed, struct buffer *onward)
{
    bool leaves = false;
    for (struct http_field field; http_take_field(&fields, &field);) {
        if (http_text_is(field.name, "Location"))
            leaves |= !append_location(field.value, relayed, onward);
        else if (http_text_is(field.name, "Set-Cookie"))
            append_cookie(field.value, relayed, onward);
        else if (!drops_response_field(&field, relayed))
            buffer_printf(onward, "%.*s: %.*s\r\n", SLICE_ARGS(field.name), SLICE_ARGS(field.value));
    }
    return leaves;
}

/* connect-src names no host, since a policy cannot name an IPv6 address, and a tunnel changes the host. */
static void append_shared_origin_guards(const struct relayed_request *relayed, struct buffer *onward)
{
    buffer_append_text(onward, "Referrer-Policy: no-referrer\r\nVary: Origin\r\n"
                               "Content-Security-Policy: " SANDBOX_POLICY);
    if (relayed->token) {
        const char *path = relayed->base_url->path;
        buffer_printf(onward, "; connect-src http://*:*%s/%s/ ws://*:*%s/%s/ data: blob:%s", path,
                      relayed->token, path, relayed->token,
                      relayed->base_url->is_https ? "" : " https: wss:");
    }
    buffer_append_text(onward, "\r\n");
}

static void append_own_origin_guards(const struct relayed_request *relayed, struct buffer *onward)
{
    buffer_append_text(onward, "Referrer-Policy: strict-origin\r\nOrigin-Agent-Cluster: ?1\r\n");
    if (!relayed->needs_cookie)
        return;
    /* Only such a cookie is kept in another site's iframe, and only a secure origin may set one. */
    const char *authority = relayed->base_url->authority, *name = strrchr(authority, '.');
    bool is_secure =
        relayed->base_url->is_https ||
        (name && (strcmp(name, ".localhost") == 0 || http_starts_with(slice_of(name), ".localhost:")));
    buffer_printf(onward, "Set-Cookie: " ENDPOINT_COOKIE "%s; Path=/; HttpOnly%s\r\n", relayed->token,
                  is_secure ? "; Secure; SameSite=None; Partitioned" : "");
}

/* After a redirect connect-src ignores paths, so a page's scripts may not follow a redirect that `leaves`. */
static void append_guards(const struct relayed_request *relayed, bool leaves, struct buffer *onward)
{
    if (relayed->base_url->has_own_origins)
        append_own_origin_guards(relayed, onward);
    else
        append_shared_origin_guards(relayed, onward);
    if (relayed->is_from_own_page && !leaves)
        buffer_append_text(onward,
                           "Access-Control-Allow-Origin: null\r\nAccess-Control-Allow-Credentials: true\r\n"
                           "Access-Control-Expose-Headers: *\r\n");
}

/* What is left of the request's body would be taken for the next request. */
static bool must_close(const struct relayed_request *relayed)
{
    return relayed->is_last || relayed->request_body.state != BODY_DONE ||
           relayed->response_body.state == BODY_UNTIL_END;
}

static const char *read_body(int status, struct slice fields, struct relayed_request *relayed)
{
    struct http_body body = http_body_of(fields, BODY_UNTIL_END);
    if (body.state == BODY_BAD)
        return "the response's Content-Length or Transfer-Encoding is not valid";
    if (status == HTTP_SWITCHING_PROTOCOLS) {
        if (!relayed->is_websocket)
            return "the server switched protocols unasked";
        relayed->request_body = relayed->response_body = (struct http_body){.state = BODY_UNTIL_END};
    } else if (status >= HTTP_OK && status != HTTP_NO_CONTENT && status != HTTP_NOT_MODIFIED &&
               !relayed->is_head) {
        relayed->response_body = body;
    }
    return NULL;
}

static const char *rewrite_head(const struct http_head *head, struct relayed_request *relayed,
                                struct response_head *response, struct buffer *onward)
{
    struct slice phrase;
    int status = http_head_read_status(head, &phrase);
    if (status < HTTP_CONTINUE || http_has_control_character(phrase) || !http_fields_are_plain(head->fields))
        return "the server's answer is not HTTP/1.x";
    const char *fault = read_body(status, head->fields, relayed);
    response->size = head->size;
    response->is_interim = status < HTTP_OK && status != HTTP_SWITCHING_PROTOCOLS;
    if (fault || (response->is_interim && relayed->is_http_1_0))
        return fault;

    /* An interim response has no fields, so that nothing comes before the guards. */
    buffer_printf(onward, "HTTP/1.1 %d %.*s\r\n", status, SLICE_ARGS(phrase));
    if (!response->is_interim) {
        bool leaves = append_fields(head->fields, relayed, onward);
        append_guards(relayed, leaves && status / 100 == 3, onward);
        relayed->is_last = must_close(relayed);
        if (status == HTTP_SWITCHING_PROTOCOLS)
            buffer_append_text(onward, "Upgrade: websocket\r\nConnection: Upgrade\r\n");
        else if (relayed->is_last)
            buffer_append_text(onward, "Connection: close\r\n");
    }
    buffer_append_text(onward, "\r\n");
    return NULL;
}

enum parse_result response_rewrite(struct slice bytes, struct relayed_request *relayed,
                                   struct response_head *response, struct buffer *onward)
{
    struct http_head head;
    enum parse_result found = http_head_find(bytes, &head);
    if (found == PARSE_INCOMPLETE)
        return found;
    response->fault = found == PARSE_BAD ? "the response's head is longer than 32 KiB"
                                         : rewrite_head(&head, relayed, response, onward);
    return response->fault ? PARSE_BAD : PARSE_DONE;
}

void response_append_own(struct relayed_request *relayed, enum http_status status, const char *fields,
                         const char *reason, struct buffer *reply)
{
    relayed->is_last = must_close(relayed);
    buffer_printf(reply, "HTTP/1.1 %d sandq: %s\r\n%sCache-Control: no-store\r\n", status, reason, fields);
    append_guards(relayed, false, reply);
    if (status != HTTP_NO_CONTENT)
        buffer_printf(reply, "Content-Type: text/plain\r\nContent-Length: %zu\r\n",
                      strlen("sandq: \n") + strlen(reason));
    buffer_append_text(reply, relayed->is_last ? "Connection: close\r\n\r\n" : "\r\n");
    if (status != HTTP_NO_CONTENT && !relayed->is_head)
        buffer_printf(reply, "sandq: %s\n", reason);
}
