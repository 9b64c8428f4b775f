#include "worker/services/endpoints/exchange.h"

#include <ctype.h>

static bool lists(struct slice fields, const char *name, const char *item)
{
    for (struct http_field field; http_take_field(&fields, &field);)
        while (http_text_is(field.name, name) && field.value.size > 0)
            if (http_text_is(http_take_item(&field.value, ","), item))
                return true;
    return false;
}

static enum parse_result refuse(struct client_request *request, enum reply_status status, const char *fault)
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
        return refuse(request, REPLY_BAD_REQUEST, "this port speaks plain HTTP");
    enum parse_result found = http_head_find(bytes, &request->head);
    if (found == PARSE_BAD)
        return refuse(request, REPLY_HEAD_TOO_LARGE, "the request's head is longer than 32 KiB");
    const char *fault = found == PARSE_DONE ? read_head(request, exchange) : NULL;
    return fault ? refuse(request, REPLY_BAD_REQUEST, fault) : found;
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
                  TEXT(method));
    if (names.data)
        buffer_printf(&fields, "Access-Control-Allow-Headers: %.*s\r\n", TEXT(names));
    response_append_own(exchange, REPLY_NO_CONTENT, buffer_slice(&fields).data, "allowed", reply);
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
    buffer_printf(&fields, "/%.*s\r\n", TEXT(route->target));
    response_append_own(exchange, REPLY_REDIRECT, buffer_slice(&fields).data, "the address ends in a slash",
                        reply);
    return true;
}

bool request_answer(const struct client_request *request, const struct route *route,
                    struct exchange *exchange, struct buffer *reply)
{
    return answer_preflight(request, exchange, reply) || add_slash(route, exchange, reply);
}

static bool is_dropped(const struct http_field *field, const struct exchange *exchange)
{
    if (http_text_is(field->name, "Referer"))
        return memmem(field->value.data, field->value.size, exchange->token, ENDPOINT_TOKEN_LENGTH);
    if (http_text_is(field->name, "Origin"))
        return exchange->is_from_own_page;
    if (http_text_is(field->name, "Host") || http_text_is(field->name, "X-Forwarded-Prefix"))
        return !exchange->site->has_own_origins;
    return field_is_for_one_hop(field->name) || http_starts_with(field->name, "Proxy-");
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
                          TEXT(http_after(cookie, strlen(APP_COOKIE_PREFIX))));
    }
    buffer_append_text(onward, has_any ? "\r\n" : "");
}

void request_rewrite(const struct client_request *request, const struct route *route,
                     const struct exchange *exchange, struct buffer *onward)
{
    buffer_printf(onward, "%.*s %s%.*s %.*s\r\n", TEXT(request->line.method),
                  http_starts_with(route->target, "/") ? "" : "/", TEXT(route->target),
                  TEXT(request->line.version));
    if (!exchange->site->has_own_origins)
        append_local_names(exchange, onward);
    struct slice fields = request->head.fields;
    for (struct http_field field; http_take_field(&fields, &field);) {
        if (exchange->marks_cookies && http_text_is(field.name, "Cookie"))
            append_own_cookies(field.value, onward);
        else if (!is_dropped(&field, exchange))
            buffer_printf(onward, "%.*s: %.*s\r\n", TEXT(field.name), TEXT(field.value));
    }
    buffer_append_text(onward, exchange->is_websocket ? "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
                                                      : "Connection: close\r\n\r\n");
}
