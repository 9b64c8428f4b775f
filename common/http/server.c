/*
 * libevent 2.1 cannot bound its connections, so this file counts them. Past the bound the oldest is closed,
 * and so silent connections can never keep out a health check.
 */
#include "common/http/server.h"

#include "common/alloc/alloc.h"
#include "common/http/status.h"
#include "common/json/text.h"
#include "common/log/log.h"
#include "common/loop/descriptors.h"
#include "common/loop/listen.h"
#include "common/loop/loop.h"
#include "common/loop/socket_buffers.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <sys/queue.h>

enum {
    PAUSE_MS = 250,
    MAX_INPUT_BYTES = 64 << 10, /* evhttp reads on while a client leaves its response unread */
    MAX_HEADERS_BYTES = 8192,
    IDLE_SECONDS = 10,
};

struct served_connection {
    TAILQ_ENTRY(served_connection) link;
    struct http_server *server;
    int fd;
};

struct http_server {
    struct evhttp *http;
    readiness_fn *check_ready;
    void *context;
    struct evconnlistener *listener;
    struct bufferevent *accepted; /* of the connection that has yet to be counted, or NULL */
    struct trigger *counting, *resuming;
    TAILQ_HEAD(, served_connection) connections; /* oldest first */
    size_t count, max_count;
};

static void resume(void *context)
{
    struct http_server *server = context;
    if (!server->accepted && server->count <= server->max_count)
        evconnlistener_enable(server->listener);
}

static void on_closed(UNUSED struct evhttp_connection *closed, void *context)
{
    AUTO_FREE struct served_connection *connection = context;
    TAILQ_REMOVE(&connection->server->connections, connection, link);
    connection->server->count--;
    trigger_soon(connection->server->resuming);
}

/* By now evhttp has made its connection, which is the argument of the bufferevent's callbacks. */
static void count_accepted(void *context)
{
    struct http_server *server = context;
    struct bufferevent *accepted = TAKE_PTR(server->accepted);
    void *owner = NULL;
    bufferevent_getcb(accepted, NULL, NULL, NULL, &owner);
    if (owner) {
        struct served_connection *connection = NEW(struct served_connection);
        *connection = (struct served_connection){.server = server, .fd = bufferevent_getfd(accepted)};
        TAILQ_INSERT_TAIL(&server->connections, connection, link);
        server->count++;
        evhttp_connection_set_closecb(owner, on_closed, connection);
    }
    bufferevent_decref(accepted);

    /* A route may still hold this connection's request, so evhttp must free it, as after a hang-up. */
    if (server->count > server->max_count)
        shutdown(TAILQ_FIRST(&server->connections)->fd, SHUT_RDWR);
    resume(server);
}

static struct bufferevent *on_accepted(struct event_base *base, void *context)
{
    struct http_server *server = context;
    server->accepted = alloc_checked(bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE));
    bufferevent_setwatermark(server->accepted, EV_READ, 0, MAX_INPUT_BYTES);
    bufferevent_incref(server->accepted);
    evconnlistener_disable(server->listener);
    trigger_soon(server->counting);
    return server->accepted;
}

/* The connection stays in the kernel's queue, so without a pause the loop would do nothing but fail again. */
static void on_accept_failed(struct evconnlistener *listener, UNUSED void *http)
{
    log_debug("cannot accept a connection to --http: %m");
    evconnlistener_disable(listener);
}

/* No inline script runs, and no script can turn a string into markup. */
#define SECURITY_POLICY                                                                             \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " \
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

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

/* Takes `body`. */
static void reply_json(struct evhttp_request *request, int status, json_t *body)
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
    reply_json(request, HTTP_OK, json_pack("{sb}", "alive", true));
}

static void on_livez(struct evhttp_request *request, void *context)
{
    const struct http_server *server = context;
    struct error reason;
    bool alive = server->check_ready(server->context, &reason) != -ENOTRECOVERABLE;
    reply_json(request, alive ? HTTP_OK : HTTP_UNAVAILABLE, json_pack("{sb}", "alive", alive));
}

static void on_readyz(struct evhttp_request *request, void *context)
{
    const struct http_server *server = context;
    struct error reason;
    bool ready = server->check_ready(server->context, &reason) == 0;
    reply_json(request, ready ? HTTP_OK : HTTP_UNAVAILABLE,
               json_pack("{sb so?}", "ready", ready, "reason",
                         ready ? NULL : json_from_bytes(slice_of(reason.message))));
}

static void on_other(struct evhttp_request *request, UNUSED void *context)
{
    reply_json(request, HTTP_NOT_FOUND,
               json_pack("{ss}", "error", "try /healthz, /livez, /readyz or /metrics"));
}

int http_server_new(struct event_base *base, const char *address, readiness_fn *check_ready, void *context,
                    struct http_server **server, struct error *error)
{
    int fd;
    if (listen_at("--http", address, &fd, error) < 0)
        return -error->number;
    struct http_server *made = NEW(struct http_server);
    *made = (struct http_server){
        .http = alloc_checked(evhttp_new(base)),
        .check_ready = check_ready,
        .context = context,
        .listener = alloc_checked(
            evconnlistener_new(base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd)),
        .counting = trigger_new(base, count_accepted, made),
        .resuming = trigger_new_periodic(base, PAUSE_MS, resume, made),
        .max_count = (size_t)descriptor_share_size(SHARE_HTTP),
    };
    TAILQ_INIT(&made->connections);
    evhttp_set_allowed_methods(made->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(made->http, MAX_HEADERS_BYTES);
    evhttp_set_max_body_size(made->http, 0);
    evhttp_set_timeout(made->http, IDLE_SECONDS);
    evhttp_set_cb(made->http, "/healthz", on_healthz, made);
    evhttp_set_cb(made->http, "/livez", on_livez, made);
    evhttp_set_cb(made->http, "/readyz", on_readyz, made);
    evhttp_set_gencb(made->http, on_other, made);
    socket_bound_buffers(fd);
    evconnlistener_set_error_cb(made->listener, on_accept_failed);
    evhttp_set_bevcb(made->http, on_accepted, made);
    alloc_checked(evhttp_bind_listener(made->http, made->listener));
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
    if (server->accepted)
        bufferevent_decref(server->accepted);
    trigger_destroy(server->counting);
    trigger_destroy(server->resuming);
    free(server);
}
