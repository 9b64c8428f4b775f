/*
 * Rewrites the head of a client's request for the app in a sandbox, and the head of the app's response for
 * the client. Nothing here does I/O. docs/reference/sessions.md gives the reason for each change.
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

/* What must be remembered of a request to rewrite its response. It borrows nothing from the request. */
struct relayed_request {
    const struct base_url *base_url;
    const char *token; /* the caller sets these three once it has found the endpoint */
    uint16_t port;
    bool needs_cookie;

    bool is_head, is_http_1_0, is_websocket;
    bool is_from_own_page; /* as far as can be told where pages have no origin */
    bool marks_cookies;    /* with APP_COOKIE_PREFIX */
    bool is_last;          /* of its connection */
    struct http_body request_body, response_body;
};

struct request_head {
    struct http_head head;
    struct http_request_line line;
    enum http_status refusal; /* with PARSE_BAD; `fault` never quotes the client */
    const char *fault;
};

/* Resets `relayed`, and fills it in. */
enum parse_result request_parse(struct slice bytes, const struct base_url *base_url,
                                struct request_head *request, struct relayed_request *relayed);

/* Appends the whole response, and returns true, if the request needs no app. */
bool request_reply_directly(const struct request_head *request, const struct endpoint_route *route,
                            struct relayed_request *relayed, struct buffer *reply);

void request_rewrite(const struct request_head *request, const struct endpoint_route *route,
                     const struct relayed_request *relayed, struct buffer *onward);

struct response_head {
    size_t size;
    bool is_interim;   /* another head follows */
    const char *fault; /* with PARSE_BAD */
};

/* Reads one head, and appends what the client gets. After a final head, `relayed` describes the body. */
enum parse_result response_rewrite(struct slice bytes, struct relayed_request *relayed,
                                   struct response_head *response, struct buffer *onward);

/* Appends a whole response of the worker's own. `fields` are whole lines, and `reason` is its text. */
void response_append_own(struct relayed_request *relayed, enum http_status status, const char *fields,
                         const char *reason, struct buffer *reply);
