#include "common/http/server.h"

#include "common/alloc/alloc.h"
#include "common/http/connections.h"
#include "common/json/text.h"
#include "common/loop/descriptors.h"
#include "common/loop/listen.h"
#include "common/loop/socket_buffers.h"

#include <event2/buffer.h>
#include <event2/http.h>

/* No inline script runs, and no script can turn a string into markup. */
#define SECURITY_POLICY                                                                             \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " \
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

enum {
    MAX_HEADERS_BYTES = 8192,
    IDLE_SECONDS = 10,
};

struct http_server {
    struct evhttp *http;
    readiness_fn *check_ready;
    void *context;
    struct http_connections *connections;
};

void http_reply(struct evhttp_request *request, int status, const char *content_type, struct slice body)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", content_type);
    evhttp_add_header(headers, "Cache-Control", "no-store");
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Content-Security-Policy", SECURITY_POLICY);
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(request), body.data, body.size);
    evhttp_send_reply(request, status, NULL, NULL);
}

void http_reply_json(struct evhttp_request *request, int status, json_t *body)
{
    AUTO_JSON json_t *owned = body;
    AUTO_BUFFER struct buffer text = {0};
    json_text_append(&text, owned);
    buffer_append_text(&text, "\n");
    alloc_require(!text.failed);
    http_reply(request, status, "application/json", buffer_slice(&text));
}

static void on_healthz(struct evhttp_request *request, UNUSED void *context)
{
    http_reply_json(request, HTTP_OK, json_pack("{sb}", "alive", true));
}

static void on_readyz(struct evhttp_request *request, void *context)
{
    const struct http_server *server = context;
    struct error reason;
    bool ready = server->check_ready(server->context, &reason) == 0;
    http_reply_json(request, ready ? HTTP_OK : HTTP_SERVUNAVAIL,
                    json_pack("{sb so?}", "ready", ready, "reason",
                              ready ? NULL : json_from_bytes(slice_of(reason.message))));
}

static void on_other(struct evhttp_request *request, UNUSED void *context)
{
    http_reply_json(request, HTTP_NOTFOUND, json_pack("{ss}", "error", "try /healthz, /readyz or /metrics"));
}

int http_server_new(struct event_base *base, const char *address, readiness_fn *check_ready, void *context,
                    struct http_server **server, struct error *error)
{
    int fd;
    if (listen_at("--http", address, &fd, error) < 0)
        return -error->number;
    struct http_server *made = NEW(struct http_server);
    *made = (struct http_server){
        .http = alloc_checked(evhttp_new(base)), .check_ready = check_ready, .context = context};
    evhttp_set_allowed_methods(made->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(made->http, MAX_HEADERS_BYTES);
    evhttp_set_max_body_size(made->http, 0);
    evhttp_set_timeout(made->http, IDLE_SECONDS);
    evhttp_set_cb(made->http, "/healthz", on_healthz, made);
    evhttp_set_cb(made->http, "/readyz", on_readyz, made);
    evhttp_set_gencb(made->http, on_other, made);
    socket_bound_buffers(fd);
    made->connections = http_connections_new(base, made->http, fd, (size_t)descriptor_share_size(SHARE_HTTP));
    *server = made;
    return 0;
}

void http_server_route(struct http_server *server, const char *path, http_route_fn *route, void *context)
{
    alloc_require(evhttp_set_cb(server->http, path, route, context) == 0);
}

void http_server_destroy(struct http_server *server)
{
    if (!server)
        return;
    evhttp_free(server->http);
    http_connections_destroy(server->connections);
    free(server);
}
