#include "worker/services/endpoints/connection.h"

#include "common/alloc/alloc.h"
#include "worker/sandbox/ports.h"
#include "worker/services/endpoints/rewrite.h"

#include <sys/param.h>

enum {
    MAX_INPUT_BYTES = 2 * HTTP_MAX_HEAD_BYTES - 1, /* a buffer adds a NUL, and grows by doubling */
    /* Bounds the wait for a whole head, for a link to the sandbox, and after a client has ended its side. */
    MAX_WAIT_MS = 60000,
    MAX_SESSION_CONNECTIONS = 512,
    IDLE_DIVISOR = 8, /* this part of the worker's connections is kept for reading and refusing requests */
};

enum connection_state {
    CONNECTION_AWAITING_REQUEST,
    CONNECTION_AWAITING_RESPONSE,
    CONNECTION_RESPONDING,
    CONNECTION_FINISHING, /* sends the rest of `output` */
    CONNECTION_DRAINING,  /* closing at once could reset the client before it has read the response */
    CONNECTION_GONE,
};

struct endpoint_connection {
    struct endpoints *endpoints;
    struct endpoint *endpoint;              /* while a request is under way */
    TAILQ_ENTRY(endpoint_connection) entry; /* in that endpoint's list, or in the idle list */
    enum connection_state state;

    int fd;
    struct event *readable, *writable;
    struct trigger *changed, *overdue;
    struct buffer input, output;
    bool input_ended;
    bool has_progress; /* bytes have moved since `overdue` was set */

    struct relayed_request relayed;
    struct port_connection *link; /* to the app */
    struct buffer request_head;   /* the part that the link has yet to take */
    size_t scanned;               /* of `input`: the request's body, which the link has yet to take */
};

static struct connection_list *list_of(const struct endpoint_connection *connection)
{
    return connection->endpoint ? &connection->endpoint->connections
                                : &connection->endpoints->idle_connections;
}

/* Moves the connection to the list of `endpoint`, or with NULL to the idle list. */
static void connection_assign(struct endpoint_connection *connection, struct endpoint *endpoint)
{
    port_connection_close(TAKE_PTR(connection->link));
    buffer_release(&connection->request_head);
    TAILQ_REMOVE(list_of(connection), connection, entry);
    if (connection->endpoint) {
        connection->endpoint->set->connection_count--;
        connection->endpoints->request_count--;
    }
    connection->endpoint = endpoint;
    if (endpoint) {
        endpoint->set->connection_count++;
        connection->endpoints->request_count++;
    }
    TAILQ_INSERT_TAIL(list_of(connection), connection, entry);
    connection->has_progress = true;
}

void connection_destroy(struct endpoint_connection *connection)
{
    connection_assign(connection, NULL);
    TAILQ_REMOVE(list_of(connection), connection, entry);
    connection->endpoints->connection_count--;
    event_free(connection->readable);
    event_free(connection->writable);
    trigger_destroy(connection->changed);
    trigger_destroy(connection->overdue);
    close(connection->fd);
    buffer_release(&connection->input);
    buffer_release(&connection->output);
    free(connection);
}

static void end_request(struct endpoint_connection *connection)
{
    connection_assign(connection, NULL);
    buffer_drop_front(&connection->input, TAKE_AND_LEAVE(connection->scanned, 0));
    connection->state = connection->relayed.is_last ? CONNECTION_FINISHING : CONNECTION_AWAITING_REQUEST;
}

static void refuse(struct endpoint_connection *connection, enum http_status status, const char *reason)
{
    response_append_own(&connection->relayed, status, "", reason, &connection->output);
    end_request(connection);
}

/* The worker checks this whatever the app allows, since browsers leave a WebSocket's origin to the server. */
static bool is_from_another_session(const struct endpoints *endpoints, const struct endpoint *endpoint,
                                    struct slice fields)
{
    char label[ENDPOINT_LABEL_LENGTH + 1];
    if (!base_url_read_origin(&endpoints->base_url, fields, label))
        return false;
    const struct endpoint *origin = map_find(&endpoints->by_label, label);
    return !origin || origin->set != endpoint->set;
}

static void begin_request(struct endpoint_connection *connection, const struct request_head *request)
{
    const struct endpoints *endpoints = connection->endpoints;
    struct relayed_request *relayed = &connection->relayed;
    struct endpoint_route route;
    struct endpoint *endpoint =
        base_url_route(&endpoints->base_url, request->line.target, request->head.fields, &route)
            ? map_find(&endpoints->by_label, route.label)
            : NULL;
    if (!endpoint) {
        refuse(connection, HTTP_NOT_FOUND, "there is no such endpoint");
        return;
    }
    if (is_from_another_session(endpoints, endpoint, request->head.fields)) {
        refuse(connection, HTTP_FORBIDDEN, "the pages of another session cannot use this endpoint");
        return;
    }
    relayed->token = endpoint->token;
    relayed->port = endpoint->port;
    relayed->needs_cookie = !route.has_cookie;
    if (request_reply_directly(request, &route, relayed, &connection->output)) {
        end_request(connection);
    } else if (endpoint->set->connection_count >=
               MIN(MAX_SESSION_CONNECTIONS, endpoints->max_connections / 2)) {
        AUTO_FREE char *reason =
            alloc_printf("the session has %zu requests under way already", endpoint->set->connection_count);
        refuse(connection, HTTP_UNAVAILABLE, reason);
    } else if (endpoints->request_count >=
               endpoints->max_connections - endpoints->max_connections / IDLE_DIVISOR) {
        refuse(connection, HTTP_UNAVAILABLE, "the worker has as many requests under way as it can hold");
    } else {
        connection_assign(connection, endpoint);
        connection->state = CONNECTION_AWAITING_RESPONSE;
        request_rewrite(request, &route, relayed, &connection->request_head);
        alloc_require(!connection->request_head.failed);
        connection->link = port_connection_open(endpoint->set->sandbox, endpoint->port, connection->changed);
    }
}

static bool read_request(struct endpoint_connection *connection)
{
    /* Some clients end a body with an empty line too many. */
    buffer_drop_front(&connection->input, strspn(buffer_slice(&connection->input).data, "\r\n"));
    struct request_head request;
    switch (request_parse(buffer_slice(&connection->input), &connection->endpoints->base_url, &request,
                          &connection->relayed)) {
    case PARSE_INCOMPLETE:
        if (connection->input_ended)
            connection->state = CONNECTION_GONE;
        return false;
    case PARSE_BAD:
        refuse(connection, request.refusal, request.fault);
        return false;
    default:
        begin_request(connection, &request);
        buffer_drop_front(&connection->input, request.head.size);
        return true;
    }
}

static size_t send_some(struct endpoint_connection *connection, struct buffer *from, size_t size)
{
    size_t sent = port_connection_send(connection->link, (struct slice){from->data, size});
    buffer_drop_front(from, sent);
    connection->has_progress |= sent > 0;
    return sent;
}

static void pass_request(struct endpoint_connection *connection)
{
    struct http_body *body = &connection->relayed.request_body;
    connection->scanned +=
        http_body_scan(body, slice_skip(buffer_slice(&connection->input), connection->scanned));
    send_some(connection, &connection->request_head, connection->request_head.size);
    if (connection->request_head.size == 0) {
        buffer_release(&connection->request_head);
        connection->scanned -= send_some(connection, &connection->input, connection->scanned);
    }

    bool is_cut_short = connection->input_ended && body->state != BODY_DONE && body->state != BODY_UNTIL_END;
    if (body->state == BODY_BAD && connection->state == CONNECTION_AWAITING_RESPONSE)
        refuse(connection, HTTP_BAD_REQUEST, "the request's chunks are malformed");
    else if (body->state == BODY_BAD || is_cut_short)
        connection->state = CONNECTION_GONE;
    else if (connection->input_ended && connection->input.size == 0 && connection->request_head.size == 0)
        port_connection_end(connection->link);
}

static void refuse_without_response(struct endpoint_connection *connection)
{
    bool is_refused = port_connection_state(connection->link) == PORT_CONNECTION_REFUSED;
    AUTO_FREE char *reason = alloc_printf(is_refused ? "nothing listens on port %u of the sandbox"
                                                     : "the server on port %u hung up with no response",
                                          connection->relayed.port);
    refuse(connection, HTTP_BAD_GATEWAY, reason);
}

static bool pass_response_head(struct endpoint_connection *connection)
{
    struct response_head response;
    switch (response_rewrite(port_connection_received(connection->link), &connection->relayed, &response,
                             &connection->output)) {
    case PARSE_INCOMPLETE:
        if (port_connection_state(connection->link) == PORT_CONNECTION_OPEN)
            return false;
        refuse_without_response(connection);
        return true;
    case PARSE_BAD:
        refuse(connection, HTTP_BAD_GATEWAY, response.fault);
        return true;
    default:
        port_connection_consume(connection->link, response.size);
        if (!response.is_interim)
            connection->state = CONNECTION_RESPONDING;
        return true;
    }
}

static bool pass_response_body(struct endpoint_connection *connection)
{
    struct http_body *body = &connection->relayed.response_body;
    struct slice bytes = port_connection_received(connection->link);
    size_t size = http_body_scan(body, bytes);
    if (size > 0)
        buffer_append(&connection->output, bytes.data, size);
    port_connection_consume(connection->link, size);
    if (body->state != BODY_DONE && body->state != BODY_BAD &&
        port_connection_state(connection->link) == PORT_CONNECTION_OPEN)
        return false;
    /* The connection's end is all that can tell the client that a body was cut short. */
    connection->relayed.is_last |= body->state != BODY_DONE;
    end_request(connection);
    return true;
}

/* Passes on whatever needs no access to the socket. Returns whether another call may get further. */
static bool relay_advance(struct endpoint_connection *connection)
{
    if (connection->link)
        pass_request(connection);
    if (connection->output.size > 0)
        return false;
    switch (connection->state) {
    case CONNECTION_AWAITING_REQUEST:
        return read_request(connection);
    case CONNECTION_AWAITING_RESPONSE:
        return pass_response_head(connection);
    case CONNECTION_RESPONDING:
        return pass_response_body(connection);
    default:
        return false;
    }
}

static void note_failure(struct endpoint_connection *connection)
{
    if (errno != EAGAIN && errno != EINTR)
        connection->state = CONNECTION_GONE;
}

/* Returns whether this call emptied the output. */
static bool send_output(struct endpoint_connection *connection)
{
    alloc_require(!connection->output.failed);
    if (connection->output.size == 0)
        return false;
    ssize_t sent = send(connection->fd, connection->output.data, connection->output.size, MSG_NOSIGNAL);
    if (sent < 0) {
        note_failure(connection);
        return false;
    }
    connection->has_progress = true;
    buffer_drop_front(&connection->output, (size_t)sent);
    if (connection->output.size == 0)
        buffer_release(&connection->output);
    return connection->output.size == 0;
}

static void start_waiting(struct endpoint_connection *connection)
{
    if (connection->input.size == 0)
        buffer_release(&connection->input);
    event_watch_if(connection->readable,
                   !connection->input_ended && connection->input.size < MAX_INPUT_BYTES);
    event_watch_if(connection->writable, connection->output.size > 0);

    int64_t idle_ms = connection->endpoints->idle_ms;
    bool is_streaming =
        connection->endpoint && !connection->input_ended && connection->request_head.size == 0;
    if (TAKE_AND_LEAVE(connection->has_progress, false))
        trigger_after(connection->overdue, is_streaming ? idle_ms : MIN(idle_ms, MAX_WAIT_MS));
}

/* Every callback from the event loop ends with this. */
static void finish_event(void *context)
{
    struct endpoint_connection *connection = context;
    for (bool again = true; again && connection->state != CONNECTION_GONE;) {
        again = relay_advance(connection);
        again |= send_output(connection);
    }
    if (connection->state == CONNECTION_FINISHING && connection->output.size == 0) {
        shutdown(connection->fd, SHUT_WR);
        connection->state = CONNECTION_DRAINING;
    }
    if (connection->state >= CONNECTION_FINISHING)
        buffer_release(&connection->input);
    if (connection->state == CONNECTION_GONE ||
        (connection->state == CONNECTION_DRAINING && connection->input_ended))
        connection_destroy(connection);
    else
        start_waiting(connection);
}

static void on_readable(evutil_socket_t fd, UNUSED short what, void *context)
{
    struct endpoint_connection *connection = context;
    char bytes[MAX_INPUT_BYTES];
    ssize_t got = recv(fd, bytes, sizeof bytes - connection->input.size, 0);
    if (got < 0) {
        note_failure(connection);
    } else {
        buffer_append(&connection->input, bytes, (size_t)got);
        alloc_require(!connection->input.failed);
        connection->input_ended = got == 0;
        /* Sending a head a byte at a time does not extend its deadline. */
        connection->has_progress |= connection->endpoint != NULL;
    }
    finish_event(connection);
}

/* In a burst, the connection's request may still be unread, and it must get at least a refusal. */
void connection_evict(struct endpoint_connection *connection)
{
    const struct endpoints *endpoints = connection->endpoints;
    size_t count = endpoints->connection_count;
    if (event_pending(connection->readable, EV_READ, NULL))
        on_readable(connection->fd, EV_READ, connection);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the count has fallen if the connection was destroyed. */
    if (endpoints->connection_count == count && !connection->endpoint)
        connection_destroy(connection);
}

static void on_writable(UNUSED evutil_socket_t fd, UNUSED short what, void *connection)
{
    finish_event(connection);
}

static void on_overdue(void *context)
{
    struct endpoint_connection *connection = context;
    if (connection->state != CONNECTION_AWAITING_RESPONSE)
        connection->state = CONNECTION_GONE;
    else if (connection->request_head.size > 0)
        refuse(connection, HTTP_UNAVAILABLE, "the sandbox's 128 connections stayed in use");
    else
        refuse(connection, HTTP_GATEWAY_TIMEOUT, "the server in the sandbox did not answer in time");
    finish_event(connection);
}

void connection_accept(struct endpoints *endpoints, int fd)
{
    struct event_base *base = endpoints->base;
    struct endpoint_connection *connection = NEW(struct endpoint_connection);
    *connection = (struct endpoint_connection){
        .endpoints = endpoints,
        .fd = fd,
        .readable = alloc_checked(event_new(base, fd, EV_READ | EV_PERSIST, on_readable, connection)),
        .writable = alloc_checked(event_new(base, fd, EV_WRITE | EV_PERSIST, on_writable, connection)),
        .changed = trigger_new(base, finish_event, connection),
        .overdue = trigger_new(base, on_overdue, connection),
        .has_progress = true,
    };
    TAILQ_INSERT_TAIL(&endpoints->idle_connections, connection, entry);
    endpoints->connection_count++;
    start_waiting(connection);
}
