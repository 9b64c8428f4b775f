/* A client's exchange: from its request's head to the last byte of the response. */
#include "common/alloc/alloc.h"
#include "worker/sandbox/ports.h"
#include "worker/services/endpoints/client.h"

#include <sys/param.h>

enum {
    MAX_SESSION_CLIENTS = 512,
    IDLE_DIVISOR = 8, /* this part of the worker's connections is kept for reading and refusing requests */
};

static void end_exchange(struct client *client)
{
    client_assign(client, NULL);
    buffer_drop_front(&client->input, TAKE_AND_LEAVE(client->scanned, 0));
    client->state = client->exchange.is_last ? CLIENT_FINISHING : CLIENT_AWAITING_REQUEST;
}

static void refuse(struct client *client, enum reply_status status, const char *reason)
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
        refuse(client, REPLY_NOT_FOUND, "there is no such endpoint");
        return;
    }
    if (is_from_another_session(endpoints, endpoint, request->head.fields)) {
        refuse(client, REPLY_FORBIDDEN, "the pages of another session cannot use this endpoint");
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
        refuse(client, REPLY_UNAVAILABLE, reason);
    } else if (endpoints->request_count >= endpoints->max_clients - endpoints->max_clients / IDLE_DIVISOR) {
        refuse(client, REPLY_UNAVAILABLE, "the worker has as many requests under way as it can hold");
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
        refuse(client, REPLY_BAD_REQUEST, "the request's chunks are malformed");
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
    refuse(client, REPLY_BAD_GATEWAY, reason);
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
        refuse(client, REPLY_BAD_GATEWAY, response.fault);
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

bool relay_advance(struct client *client)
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

void relay_time_out(struct client *client)
{
    if (client->request_head.size > 0)
        refuse(client, REPLY_UNAVAILABLE, "the sandbox's 128 connections stayed in use");
    else
        refuse(client, REPLY_GATEWAY_TIMEOUT, "the server in the sandbox did not answer in time");
}
