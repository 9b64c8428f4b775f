#include "worker/services/endpoints/connection.h"

#include "common/alloc/alloc.h"
#include "worker/sandbox/ports.h"
#include "worker/services/endpoints/rewrite.h"

#include <sys/param.h>

enum {
    MAX_INPUT_BYTES = 2 * HTTP_MAX_HEAD_BYTES - 1, /* a buffer adds a NUL, and grows by doubling */
    /* For a whole head, for a turn at the sandbox, and for a client that has ended its side. */
    PATIENCE_MS = 60000,
    MAX_SESSION_CLIENTS = 512,
    IDLE_DIVISOR = 8, /* this part of the worker's connections is kept for reading and refusing requests */
};

enum client_state {
    CLIENT_AWAITING_REQUEST,
    CLIENT_AWAITING_RESPONSE,
    CLIENT_RESPONDING,
    CLIENT_FINISHING, /* sends the rest of `output` */
    CLIENT_DRAINING,  /* closing at once could reset the client before it has read the response */
    CLIENT_GONE,
};

struct client {
    struct endpoints *endpoints;
    struct endpoint *endpoint; /* while it serves an exchange */
    TAILQ_ENTRY(client) entry; /* among that one's clients, or the idle ones */
    enum client_state state;

    int fd;
    struct event *readable, *writable;
    struct trigger *changed, *overdue;
    struct buffer input, output;
    bool input_ended;
    bool has_moved; /* bytes, since its time was last set */

    struct exchange exchange;
    struct port_link *link;
    struct buffer request_head; /* what the link has yet to take of it */
    size_t scanned;             /* of `input`: the request's body, which the link has yet to take */
};

static struct client_list *list_of(const struct client *client)
{
    return client->endpoint ? &client->endpoint->clients : &client->endpoints->idle_clients;
}

/* Moves the client to the list of `endpoint`, or with NULL to the idle list. */
static void client_assign(struct client *client, struct endpoint *endpoint)
{
    port_link_close(TAKE_PTR(client->link));
    buffer_release(&client->request_head);
    TAILQ_REMOVE(list_of(client), client, entry);
    if (client->endpoint) {
        client->endpoint->set->client_count--;
        client->endpoints->request_count--;
    }
    client->endpoint = endpoint;
    if (endpoint) {
        endpoint->set->client_count++;
        client->endpoints->request_count++;
    }
    TAILQ_INSERT_TAIL(list_of(client), client, entry);
    client->has_moved = true;
}

void client_destroy(struct client *client)
{
    client_assign(client, NULL);
    TAILQ_REMOVE(list_of(client), client, entry);
    client->endpoints->client_count--;
    event_free(client->readable);
    event_free(client->writable);
    trigger_destroy(client->changed);
    trigger_destroy(client->overdue);
    close(client->fd);
    buffer_release(&client->input);
    buffer_release(&client->output);
    free(client);
}

static void end_exchange(struct client *client)
{
    client_assign(client, NULL);
    buffer_drop_front(&client->input, TAKE_AND_LEAVE(client->scanned, 0));
    client->state = client->exchange.is_last ? CLIENT_FINISHING : CLIENT_AWAITING_REQUEST;
}

static void refuse(struct client *client, enum http_status status, const char *reason)
{
    response_append_own(&client->exchange, status, "", reason, &client->output);
    end_exchange(client);
}

/* Whatever the app would allow: browsers leave a WebSocket's origin for the server to check. */
static bool is_from_another_session(const struct endpoints *endpoints, const struct endpoint *endpoint,
                                    struct slice fields)
{
    char label[ENDPOINT_LABEL_LENGTH + 1];
    if (!site_read_origin(&endpoints->site, fields, label))
        return false;
    const struct endpoint *asking = map_find(&endpoints->by_label, label);
    return !asking || asking->set != endpoint->set;
}

static void begin_exchange(struct client *client, const struct client_request *request)
{
    const struct endpoints *endpoints = client->endpoints;
    struct exchange *exchange = &client->exchange;
    struct route route;
    struct endpoint *endpoint =
        site_route(&endpoints->site, request->line.target, request->head.fields, &route)
            ? map_find(&endpoints->by_label, route.label)
            : NULL;
    if (!endpoint) {
        refuse(client, HTTP_NOT_FOUND, "there is no such endpoint");
        return;
    }
    if (is_from_another_session(endpoints, endpoint, request->head.fields)) {
        refuse(client, HTTP_FORBIDDEN, "the pages of another session cannot use this endpoint");
        return;
    }
    exchange->token = endpoint->token;
    exchange->port = endpoint->port;
    exchange->needs_cookie = !route.has_cookie;
    if (request_answer(request, &route, exchange, &client->output)) {
        end_exchange(client);
    } else if (endpoint->set->client_count >= MIN(MAX_SESSION_CLIENTS, endpoints->max_clients / 2)) {
        AUTO_FREE char *reason =
            alloc_printf("the session has %zu requests under way already", endpoint->set->client_count);
        refuse(client, HTTP_UNAVAILABLE, reason);
    } else if (endpoints->request_count >= endpoints->max_clients - endpoints->max_clients / IDLE_DIVISOR) {
        refuse(client, HTTP_UNAVAILABLE, "the worker has as many requests under way as it can hold");
    } else {
        client_assign(client, endpoint);
        client->state = CLIENT_AWAITING_RESPONSE;
        request_rewrite(request, &route, exchange, &client->request_head);
        alloc_require(!client->request_head.failed);
        client->link = port_link_open(endpoint->set->sandbox, endpoint->port, client->changed);
    }
}

static bool read_request(struct client *client)
{
    /* Some clients end a body with an empty line too many. */
    buffer_drop_front(&client->input, strspn(buffer_slice(&client->input).data, "\r\n"));
    struct client_request request;
    switch (
        request_parse(buffer_slice(&client->input), &client->endpoints->site, &request, &client->exchange)) {
    case PARSE_INCOMPLETE:
        if (client->input_ended)
            client->state = CLIENT_GONE;
        return false;
    case PARSE_BAD:
        refuse(client, request.refusal, request.fault);
        return false;
    default:
        begin_exchange(client, &request);
        buffer_drop_front(&client->input, request.head.size);
        return true;
    }
}

static size_t send_some(struct client *client, struct buffer *from, size_t size)
{
    size_t sent = port_link_send(client->link, (struct slice){from->data, size});
    buffer_drop_front(from, sent);
    client->has_moved |= sent > 0;
    return sent;
}

static void pass_request(struct client *client)
{
    struct body *body = &client->exchange.request_body;
    client->scanned += body_scan(body, http_after(buffer_slice(&client->input), client->scanned));
    send_some(client, &client->request_head, client->request_head.size);
    if (client->request_head.size == 0) {
        buffer_release(&client->request_head);
        client->scanned -= send_some(client, &client->input, client->scanned);
    }

    bool is_cut_short = client->input_ended && body->state != BODY_DONE && body->state != BODY_UNTIL_END;
    if (body->state == BODY_BAD && client->state == CLIENT_AWAITING_RESPONSE)
        refuse(client, HTTP_BAD_REQUEST, "the request's chunks are malformed");
    else if (body->state == BODY_BAD || is_cut_short)
        client->state = CLIENT_GONE;
    else if (client->input_ended && client->input.size == 0 && client->request_head.size == 0)
        port_link_end(client->link);
}

static void refuse_for_silence(struct client *client)
{
    bool is_refused = port_link_state(client->link) == PORT_LINK_REFUSED;
    AUTO_FREE char *reason = alloc_printf(is_refused ? "nothing listens on port %u of the sandbox"
                                                     : "the server on port %u hung up with no response",
                                          client->exchange.port);
    refuse(client, HTTP_BAD_GATEWAY, reason);
}

static bool pass_response_head(struct client *client)
{
    struct app_response response;
    switch (
        response_rewrite(port_link_received(client->link), &client->exchange, &response, &client->output)) {
    case PARSE_INCOMPLETE:
        if (port_link_state(client->link) == PORT_LINK_OPEN)
            return false;
        refuse_for_silence(client);
        return true;
    case PARSE_BAD:
        refuse(client, HTTP_BAD_GATEWAY, response.fault);
        return true;
    default:
        port_link_consume(client->link, response.size);
        if (!response.is_interim)
            client->state = CLIENT_RESPONDING;
        return true;
    }
}

static bool pass_response_body(struct client *client)
{
    struct body *body = &client->exchange.response_body;
    struct slice bytes = port_link_received(client->link);
    size_t size = body_scan(body, bytes);
    if (size > 0)
        buffer_append(&client->output, bytes.data, size);
    port_link_consume(client->link, size);
    if (body->state != BODY_DONE && body->state != BODY_BAD &&
        port_link_state(client->link) == PORT_LINK_OPEN)
        return false;
    /* The connection's end is all that can tell the client that a body was cut short. */
    client->exchange.is_last |= body->state != BODY_DONE;
    end_exchange(client);
    return true;
}

/* Passes on whatever needs no access to the socket. Returns whether another call may get further. */
static bool relay_advance(struct client *client)
{
    if (client->link)
        pass_request(client);
    if (client->output.size > 0)
        return false;
    switch (client->state) {
    case CLIENT_AWAITING_REQUEST:
        return read_request(client);
    case CLIENT_AWAITING_RESPONSE:
        return pass_response_head(client);
    case CLIENT_RESPONDING:
        return pass_response_body(client);
    default:
        return false;
    }
}

static void relay_time_out(struct client *client)
{
    if (client->request_head.size > 0)
        refuse(client, HTTP_UNAVAILABLE, "the sandbox's 128 connections stayed in use");
    else
        refuse(client, HTTP_GATEWAY_TIMEOUT, "the server in the sandbox did not answer in time");
}
static void note_failure(struct client *client)
{
    if (errno != EAGAIN && errno != EINTR)
        client->state = CLIENT_GONE;
}

/* True if that emptied it. */
static bool send_output(struct client *client)
{
    alloc_require(!client->output.failed);
    if (client->output.size == 0)
        return false;
    ssize_t sent = send(client->fd, client->output.data, client->output.size, MSG_NOSIGNAL);
    if (sent < 0) {
        note_failure(client);
        return false;
    }
    client->has_moved = true;
    buffer_drop_front(&client->output, (size_t)sent);
    if (client->output.size == 0)
        buffer_release(&client->output);
    return client->output.size == 0;
}

static void watch(struct event *event, bool wanted)
{
    if (wanted)
        event_add(event, NULL);
    else
        event_del(event);
}

static void start_waiting(struct client *client)
{
    if (client->input.size == 0)
        buffer_release(&client->input);
    watch(client->readable, !client->input_ended && client->input.size < MAX_INPUT_BYTES);
    watch(client->writable, client->output.size > 0);

    int64_t idle_ms = client->endpoints->idle_ms;
    bool is_streaming = client->endpoint && !client->input_ended && client->request_head.size == 0;
    if (TAKE_AND_LEAVE(client->has_moved, false))
        trigger_after(client->overdue, is_streaming ? idle_ms : MIN(idle_ms, PATIENCE_MS));
}

/* The end of every callback from the event loop. */
static void settle(void *context)
{
    struct client *client = context;
    for (bool again = true; again && client->state != CLIENT_GONE;) {
        again = relay_advance(client);
        again |= send_output(client);
    }
    if (client->state == CLIENT_FINISHING && client->output.size == 0) {
        shutdown(client->fd, SHUT_WR);
        client->state = CLIENT_DRAINING;
    }
    if (client->state >= CLIENT_FINISHING)
        buffer_release(&client->input);
    if (client->state == CLIENT_GONE || (client->state == CLIENT_DRAINING && client->input_ended))
        client_destroy(client);
    else
        start_waiting(client);
}

static void on_readable(evutil_socket_t fd, UNUSED short what, void *context)
{
    struct client *client = context;
    char bytes[MAX_INPUT_BYTES];
    ssize_t got = recv(fd, bytes, sizeof bytes - client->input.size, 0);
    if (got < 0) {
        note_failure(client);
    } else {
        buffer_append(&client->input, bytes, (size_t)got);
        alloc_require(!client->input.failed);
        client->input_ended = got == 0;
        /* A head that comes a byte at a time gains nothing by it. */
        client->has_moved |= client->endpoint != NULL;
    }
    settle(client);
}

/* In a burst its request may be unread yet, and it is owed an answer, if only a refusal. */
void client_evict(struct client *client)
{
    const struct endpoints *endpoints = client->endpoints;
    size_t count = endpoints->client_count;
    if (event_pending(client->readable, EV_READ, NULL))
        on_readable(client->fd, EV_READ, client);
    if (endpoints->client_count == count && !client->endpoint)
        client_destroy(client);
}

static void on_writable(UNUSED evutil_socket_t fd, UNUSED short what, void *client)
{
    settle(client);
}

static void on_overdue(void *context)
{
    struct client *client = context;
    if (client->state == CLIENT_AWAITING_RESPONSE)
        relay_time_out(client);
    else
        client->state = CLIENT_GONE;
    settle(client);
}

void client_accept(struct endpoints *endpoints, int fd)
{
    struct event_base *base = endpoints->base;
    struct client *client = NEW(struct client);
    *client = (struct client){
        .endpoints = endpoints,
        .fd = fd,
        .readable = alloc_checked(event_new(base, fd, EV_READ | EV_PERSIST, on_readable, client)),
        .writable = alloc_checked(event_new(base, fd, EV_WRITE | EV_PERSIST, on_writable, client)),
        .changed = trigger_new(base, settle, client),
        .overdue = trigger_new(base, on_overdue, client),
        .has_moved = true,
    };
    TAILQ_INSERT_TAIL(&endpoints->idle_clients, client, entry);
    endpoints->client_count++;
    start_waiting(client);
}
