/*
 * A client's bytes collect in its tunnel until they make a request. From then on the connection is bound to
 * one server: whatever else the client sends, a request for another host too, goes to that server. A request
 * for a path goes to the package mirror instead, where the grant has it.
 */
#include "worker/services/network/proxy.h"

#include "common/alloc/alloc.h"
#include "common/log/log.h"
#include "common/loop/descriptors.h"
#include "worker/guest/channel/messages.h"
#include "worker/guest/channel/tunnel.h"
#include "worker/services/network/connector.h"
#include "worker/services/network/local_server.h"

#include <sys/param.h>

enum {
    /* A connection that one side has ended is closed after this much silence from the other side. */
    LINGER_MS = 60000,
    RESPONSE_CREDIT = HTTP_MAX_HEAD_BYTES + PROXY_MAX_GROWTH_BYTES,
};

enum proxy_state {
    STATE_OPENING,       /* awaits an HTTP request or a SOCKS greeting */
    STATE_SOCKS_REQUEST, /* follows the SOCKS greeting */
    STATE_CONNECTING,
    STATE_RESPONSE, /* relays, but awaits the head of the server's HTTP response */
    STATE_RELAYING,
    STATE_MIRROR,  /* passes on the mirror's response */
    STATE_REFUSED, /* closing at once could reset the client before it has read why */
};

enum proxy_protocol {
    PROTOCOL_CONNECT,
    PROTOCOL_PLAIN_HTTP,
    PROTOCOL_SOCKS,
};

struct proxy_connection {
    const struct proxy_setup *setup;
    struct proxy_connection **place; /* in the proxy; emptied when the connection is destroyed */
    enum proxy_state state;
    enum proxy_protocol protocol;
    struct tunnel tunnel;
    bool has_share; /* of SHARE_OUTBOUND */
    struct connector *connector;
    struct buffer response;
    struct event *readable, *writable; /* once there is a server */
    struct trigger *linger;

    struct local_server mirror; /* a copy of its functions, since a grant may end first */
    void *mirror_request;
    struct local_response mirror_response;
};

static void connection_destroy(struct proxy_connection *connection)
{
    if (!connection)
        return;
    *connection->place = NULL;
    connector_cancel(connection->connector);
    if (connection->mirror_request)
        connection->mirror.destroy(connection->mirror_request);
    trigger_destroy(connection->mirror_response.changed);
    buffer_release(&connection->mirror_response.bytes);
    if (connection->readable) {
        event_free(connection->readable);
        event_free(connection->writable);
    }
    trigger_destroy(connection->linger);
    tunnel_release(&connection->tunnel);
    if (connection->has_share)
        descriptor_share_give_back(SHARE_OUTBOUND);
    buffer_release(&connection->response);
    free(connection);
}

/* Unlike connection_destroy(), this tells the agent. */
static void connection_close(struct proxy_connection *connection)
{
    channel_queue(connection->tunnel.channel, FRAME_TUNNEL_CLOSE, connection->tunnel.stream, NULL, 0);
    connection_destroy(connection);
}

static bool may_read(const struct proxy_connection *connection)
{
    return tunnel_wants_to_read(&connection->tunnel) &&
           (connection->state != STATE_RESPONSE || connection->tunnel.credit >= RESPONSE_CREDIT);
}

static void pass_mirror_response(struct proxy_connection *connection)
{
    struct tunnel *tunnel = &connection->tunnel;
    struct local_response *response = &connection->mirror_response;
    alloc_require(!response->bytes.failed);
    size_t size = MIN(response->bytes.size, tunnel->credit);
    if (size > 0) {
        tunnel_send(tunnel, (struct slice){response->bytes.data, size});
        buffer_drop_front(&response->bytes, size);
        connection->mirror.resume(connection->mirror_request);
    }
    if (response->is_complete && response->bytes.size == 0 && !tunnel->ended)
        tunnel_end(tunnel);
}

/* Runs after every change. It passes bytes on, and then closes the connection or chooses what to wait for. */
static void advance(struct proxy_connection *connection)
{
    struct tunnel *tunnel = &connection->tunnel;
    if (connection->state == STATE_MIRROR)
        pass_mirror_response(connection);
    /* A server that reads no more may still have a response, so a failed write ends nothing. */
    if (connection->state > STATE_CONNECTING)
        tunnel_write(tunnel);
    bool nothing_to_send = connection->state < STATE_CONNECTING || tunnel->ended;
    bool nothing_to_pass = connection->state < STATE_CONNECTING || tunnel->shut;
    if (tunnel->peer_ended && nothing_to_send && nothing_to_pass) {
        connection_close(connection);
        return;
    }
    if (connection->readable) {
        event_watch_if(connection->readable, may_read(connection));
        event_watch_if(connection->writable, tunnel_wants_to_write(tunnel));
    }

    if (tunnel->ended && tunnel->shut)
        trigger_after_at_most(connection->linger, LINGER_MS);
    else if (tunnel->ended || (tunnel->peer_ended && may_read(connection)))
        trigger_after(connection->linger, LINGER_MS);
    else
        trigger_cancel(connection->linger);
}

/* Every callback from the event loop ends with this. */
static void finish_event(struct proxy_connection *connection, bool is_usable)
{
    const struct proxy_setup *setup = connection->setup;
    if (is_usable)
        advance(connection);
    else
        connection_close(connection);
    setup->flush(setup->context);
}

static void send_to_client(struct proxy_connection *connection, const struct buffer *bytes)
{
    alloc_require(!bytes->failed);
    tunnel_send(&connection->tunnel, buffer_slice(bytes));
}

static void refuse(struct proxy_connection *connection)
{
    connection->state = STATE_REFUSED;
    connection->tunnel.shut = true;
    tunnel_end(&connection->tunnel);
}

/* A response that turns out not to be HTTP goes to the client unchanged. */
static void pass_response(struct proxy_connection *connection, bool is_all)
{
    while (connection->state == STATE_RESPONSE) {
        struct proxy_response head;
        AUTO_BUFFER struct buffer onward = {0};
        enum parse_result result = proxy_parse_response(buffer_slice(&connection->response), &head, &onward);
        if (result == PARSE_INCOMPLETE && !is_all)
            return;
        send_to_client(connection, &onward);
        if (result == PARSE_DONE)
            buffer_drop_front(&connection->response, head.size);
        if (result != PARSE_DONE || !head.is_interim)
            connection->state = STATE_RELAYING;
    }
    send_to_client(connection, &connection->response);
    buffer_release(&connection->response);
}

static bool read_response(struct proxy_connection *connection)
{
    char bytes[HTTP_MAX_HEAD_BYTES];
    ssize_t got = recv(connection->tunnel.fd, bytes, sizeof bytes - connection->response.size, 0);
    if (got < 0)
        return errno == EAGAIN || errno == EINTR;
    buffer_append(&connection->response, bytes, (size_t)got);
    pass_response(connection, got == 0);
    return true;
}

static void on_readable(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct proxy_connection *connection = context;
    finish_event(connection, connection->state == STATE_RESPONSE ? read_response(connection)
                                                                 : tunnel_read(&connection->tunnel));
}

static void on_writable(UNUSED evutil_socket_t fd, UNUSED short what, void *connection)
{
    finish_event(connection, true);
}

static void on_lingered(void *connection)
{
    finish_event(connection, false);
}

static void start_relaying(struct proxy_connection *connection, const struct connect_outcome *outcome)
{
    struct event_base *base = connection->setup->network->base;
    int fd = connection->tunnel.fd = outcome->fd;
    connection->readable = alloc_checked(event_new(base, fd, EV_READ | EV_PERSIST, on_readable, connection));
    connection->writable = alloc_checked(event_new(base, fd, EV_WRITE | EV_PERSIST, on_writable, connection));
    connection->state = connection->protocol == PROTOCOL_PLAIN_HTTP ? STATE_RESPONSE : STATE_RELAYING;
    tunnel_send(&connection->tunnel, outcome->early);
}

static void reply_to_request(struct proxy_connection *connection, const struct connect_outcome *outcome)
{
    bool connected = outcome->status == CONNECT_OK;
    AUTO_BUFFER struct buffer reply = {0};
    if (connection->protocol == PROTOCOL_SOCKS)
        socks_append_reply(&reply, outcome->status);
    else if (connection->protocol == PROTOCOL_CONNECT || !connected)
        proxy_append_reply(&reply, outcome->status, outcome->reason);
    send_to_client(connection, &reply);

    if (connected) {
        start_relaying(connection, outcome);
    } else {
        log_debug("a sandbox's connection failed: %s", outcome->reason);
        refuse(connection);
    }
}

static void on_connect_done(void *context, const struct connect_outcome *outcome)
{
    struct proxy_connection *connection = context;
    connection->connector = NULL;
    reply_to_request(connection, outcome);
    finish_event(connection, true);
}

static void start_connecting(struct proxy_connection *connection, const struct destination *destination)
{
    static const struct connect_outcome no_room = {
        .status = CONNECT_NO_ROOM, .fd = -1, .reason = "the worker has as many connections as it can hold"};
    const struct proxy_setup *setup = connection->setup;
    connection->state = STATE_CONNECTING;
    connection->has_share = descriptor_share_take(SHARE_OUTBOUND);
    if (connection->has_share)
        connection->connector =
            connector_start(setup->network, setup->grant, destination, on_connect_done, connection);
    else
        reply_to_request(connection, &no_room);
}

static enum parse_result read_http_request(struct proxy_connection *connection, struct proxy_request *request,
                                           struct buffer *reply)
{
    struct buffer *pending = &connection->tunnel.pending;
    AUTO_BUFFER struct buffer onward = {0};
    enum parse_result result = proxy_parse_request(buffer_slice(pending), request, &onward);
    if (result == PARSE_BAD)
        proxy_append_reply(reply, CONNECT_BAD_REQUEST, request->fault);
    if (result != PARSE_DONE)
        return result;

    connection->protocol = onward.size > 0 ? PROTOCOL_PLAIN_HTTP : PROTOCOL_CONNECT;
    buffer_append(&onward, pending->data + request->size, pending->size - request->size);
    alloc_require(!onward.failed);
    buffer_release(pending);
    *pending = buffer_take(&onward);
    return result;
}

static enum parse_result read_socks_request(struct proxy_connection *connection,
                                            struct proxy_request *request, struct buffer *reply)
{
    struct buffer *pending = &connection->tunnel.pending;
    if (connection->state == STATE_OPENING) {
        size_t size;
        enum parse_result greeting = socks_parse_greeting(buffer_slice(pending), &size, reply);
        if (greeting != PARSE_DONE)
            return greeting;
        buffer_drop_front(pending, size);
        connection->protocol = PROTOCOL_SOCKS;
        connection->state = STATE_SOCKS_REQUEST;
    }
    enum parse_result result = socks_parse_request(buffer_slice(pending), request, reply);
    if (result == PARSE_DONE)
        buffer_drop_front(pending, request->size);
    return result;
}

static void on_mirror_responded(void *connection)
{
    finish_event(connection, true);
}

static bool pass_to_mirror(struct proxy_connection *connection)
{
    struct local_server *mirror = connection->setup->grant->mirror;
    struct http_head head;
    struct http_request_line line;
    if (!mirror || connection->state != STATE_OPENING ||
        http_head_find(buffer_slice(&connection->tunnel.pending), &head) != PARSE_DONE ||
        http_head_read_request_line(&head, &line) || !http_starts_with(line.target, "/"))
        return false;
    connection->state = STATE_MIRROR;
    connection->tunnel.shut = true; /* so a body, or a second request, is dropped */
    connection->mirror = *mirror;
    connection->mirror_response.changed =
        trigger_new(connection->setup->network->base, on_mirror_responded, connection);
    connection->mirror_request = mirror->start(mirror, &head, &connection->mirror_response);
    return true;
}

static void read_request(struct proxy_connection *connection)
{
    struct proxy_request request;
    AUTO_BUFFER struct buffer reply = {0};
    bool is_socks = connection->protocol == PROTOCOL_SOCKS ||
                    socks_is_greeting(buffer_slice(&connection->tunnel.pending));
    enum parse_result result =
        (is_socks ? read_socks_request : read_http_request)(connection, &request, &reply);
    send_to_client(connection, &reply);
    if (result == PARSE_BAD)
        refuse(connection);
    else if (result == PARSE_DONE)
        start_connecting(connection, &request.destination);
}

static bool connection_receive(struct proxy_connection *connection, const struct frame *frame)
{
    if (frame->type == FRAME_TUNNEL_RESET) {
        connection_close(connection);
        return true;
    }
    if (!tunnel_receive(&connection->tunnel, frame))
        return false;
    if (connection->state < STATE_CONNECTING && !pass_to_mirror(connection))
        read_request(connection);
    advance(connection);
    return true;
}

#define HOST "127.0.0.1"
#define PORT "61080"
_Static_assert(PROXY_PORT == 61080, "the variables name the agent's port");

#define LOCAL_HOSTS "localhost,127.0.0.1,::1"

static const char *const proxy_variables[] = {
    "http_proxy=" LOCAL_SERVER_URL,
    "HTTP_PROXY=" LOCAL_SERVER_URL,
    "https_proxy=" LOCAL_SERVER_URL,
    "HTTPS_PROXY=" LOCAL_SERVER_URL,
    /* Python prefers the lower-case name, and httpx fails on a SOCKS URL unless an extra is installed. */
    "all_proxy=" LOCAL_SERVER_URL,
    "ALL_PROXY=socks5h://" HOST ":" PORT,
    "no_proxy=" LOCAL_HOSTS,
    "NO_PROXY=" LOCAL_HOSTS,
    "NODE_USE_ENV_PROXY=1",
    "JAVA_TOOL_OPTIONS=-Dhttp.proxyHost=" HOST " -Dhttp.proxyPort=" PORT " -Dhttps.proxyHost=" HOST
    " -Dhttps.proxyPort=" PORT,
    NULL,
};

struct proxy {
    struct proxy_setup setup;
    struct proxy_setup override;
    uint32_t override_stream; /* a subprocess's stream, or 0 */
    uint32_t first_stream;
    bool has_no_port;
    struct proxy_connection *connections[TUNNEL_MAX_COUNT];
};

static struct proxy *proxy_start(const struct proxy_setup *setup, uint32_t number)
{
    struct proxy *proxy = NEW(struct proxy);
    static const struct grant nothing;
    proxy->setup = *setup;
    proxy->setup.grant = setup->grant ?: &nothing;
    proxy->first_stream = number * TUNNEL_MAX_COUNT % INBOUND_STREAM_BIT;
    channel_queue(setup->channel, FRAME_LISTEN, proxy->first_stream, NULL, 0);
    return proxy;
}

static void proxy_stop(struct proxy *proxy)
{
    for (size_t i = 0; i < TUNNEL_MAX_COUNT; i++)
        connection_destroy(proxy->connections[i]);
    channel_queue(proxy->setup.channel, FRAME_UNLISTEN, proxy->first_stream, NULL, 0);
    free(proxy);
}

static void proxy_override_grant(struct proxy *proxy, const struct grant *grant, uint32_t stream)
{
    proxy->override = proxy->setup;
    proxy->override.grant = grant;
    proxy->override_stream = stream;
}

static void proxy_end_override(struct proxy *proxy)
{
    proxy->override_stream = 0;
    for (size_t i = 0; i < TUNNEL_MAX_COUNT; i++)
        if (proxy->connections[i] && proxy->connections[i]->setup == &proxy->override)
            connection_close(proxy->connections[i]);
}

static const struct proxy_setup *setup_for(const struct proxy *proxy, const struct frame *open)
{
    uint32_t owner;
    bool is_overridden =
        proxy->override_stream && frame_unpack(open, &owner, sizeof owner) && owner == proxy->override_stream;
    return is_overridden ? &proxy->override : &proxy->setup;
}

static bool warn_of_no_port(const struct frame *frame)
{
    int32_t number;
    if (!frame_unpack(frame, &number, sizeof number))
        return false;
    log_warning("a sandbox has no way out, since its agent cannot listen on port " PORT ": %s",
                strerror(number));
    return true;
}

static bool proxy_receive(struct proxy *proxy, const struct frame *frame)
{
    /* An earlier proxy's frames may still be on their way, and must not get this one's grant. */
    uint32_t index = frame->stream - proxy->first_stream;
    if (index >= TUNNEL_MAX_COUNT)
        return true;
    if (frame->type == FRAME_CANNOT_LISTEN)
        return !TAKE_AND_LEAVE(proxy->has_no_port, true) && warn_of_no_port(frame);

    struct proxy_connection **place = &proxy->connections[index];
    if (*place)
        return connection_receive(*place, frame);
    if (frame->type == FRAME_TUNNEL_OPEN) {
        const struct proxy_setup *setup = setup_for(proxy, frame);
        *place = NEW(struct proxy_connection);
        **place =
            (struct proxy_connection){setup, place, .tunnel = tunnel_of(setup->channel, frame->stream, -1),
                                      .linger = trigger_new(setup->network->base, on_lingered, *place)};
    }
    return true;
}

const struct proxy_driver network_proxy = {
    .variables = proxy_variables,
    .start = proxy_start,
    .stop = proxy_stop,
    .override_grant = proxy_override_grant,
    .end_override = proxy_end_override,
    .receive = proxy_receive,
};
