/*
 * One request and its response, as far as their heads go: request.c reads the client's and writes what the
 * app gets, and response.c does the reverse. Both are pure. docs/endpoints.md gives the reason for each
 * change.
 */
#pragma once

#include "common/http/body.h"
#include "common/http/head.h"
#include "worker/services/endpoints/base_url.h"

/*
 * A browser sends a host's cookies to all its ports, so on a shared host the app would get those of other
 * services. This prefix, which only the browser sees, tells the app's own cookies from them.
 */
#define APP_COOKIE_PREFIX "sandq-app."

/* What the response has to know. It borrows nothing from the request's bytes. */
struct exchange {
    const struct site *site;
    const char *token; /* these three are the caller's to set, once it has found the endpoint */
    uint16_t port;
    bool needs_cookie;

    bool is_head, is_http_1_0, is_websocket;
    bool is_from_own_page; /* as far as can be told where pages have no origin */
    bool marks_cookies;    /* with APP_COOKIE_PREFIX */
    bool is_last;          /* of its connection */
    struct body request_body, response_body;
};

struct client_request {
    struct http_head head;
    struct http_request_line line;
    enum http_status refusal; /* with PARSE_BAD; the fault is never the client's own text */
    const char *fault;
};

/* Starts `exchange` afresh. */
enum parse_result request_parse(struct slice bytes, const struct site *site, struct client_request *request,
                                struct exchange *exchange);

/* Appends the whole response, and returns true, if the request needs no app. */
bool request_answer(const struct client_request *request, const struct route *route,
                    struct exchange *exchange, struct buffer *reply);

void request_rewrite(const struct client_request *request, const struct route *route,
                     const struct exchange *exchange, struct buffer *onward);

struct app_response {
    size_t size;
    bool is_interim;   /* another head follows */
    const char *fault; /* with PARSE_BAD */
};

/* Reads one head, and appends what the client gets. After a final one, `exchange` says what follows it. */
enum parse_result response_rewrite(struct slice bytes, struct exchange *exchange,
                                   struct app_response *response, struct buffer *onward);

/* A whole response of the worker's own. `fields` are lines; `reason` is its text. */
void response_append_own(struct exchange *exchange, enum http_status status, const char *fields,
                         const char *reason, struct buffer *reply);
