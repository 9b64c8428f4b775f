/*
 * The host is checked, then looked up once; its addresses are checked, and those that pass are tried in turn.
 * Nothing looks the name up again, so it cannot change its address between the check and the connection. For
 * the same reason an upstream proxy is asked for the address, and not for the name.
 */
#include "worker/services/network/connector.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/loop/socket_buffers.h"

#include <netinet/tcp.h>
#include <stdarg.h>

enum {
    LAST_ATTEMPT_MS = 20000,
    ATTEMPT_MS = 4000, /* where there is another address to try */
};

struct connector {
    struct network *network;
    const struct grant *grant;
    struct destination destination;
    connect_done_fn *done;
    void *context;

    struct lookup *lookup;
    struct lookup_result candidates; /* the destination's, or the upstream proxy's */
    size_t tried;
    int fd;
    struct event *event;

    struct buffer upstream_request; /* empty for a direct connection */
    struct buffer upstream_response;
};

static void drop_attempt(struct connector *connector)
{
    if (connector->event)
        event_free(TAKE_PTR(connector->event));
    close_at(&connector->fd);
}

void connector_cancel(struct connector *connector)
{
    if (!connector)
        return;
    lookup_cancel(connector->lookup);
    drop_attempt(connector);
    buffer_release(&connector->upstream_request);
    buffer_release(&connector->upstream_response);
    free(connector);
}

static void succeed(struct connector *connector)
{
    const struct connect_outcome outcome = {CONNECT_OK, TAKE_FD(connector->fd),
                                            buffer_slice(&connector->upstream_response), NULL};
    connector->done(connector->context, &outcome);
    connector_cancel(connector);
}

/* The reason starts with the destination. */
static PRINTF_LIKE(3, 4) void fail(struct connector *connector, enum connect_status status,
                                   const char *format, ...)
{
    char destination[DESTINATION_TEXT_SIZE], rest[256];
    destination_format(&connector->destination, destination);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(rest, sizeof rest, format, arguments);
    va_end(arguments);
    AUTO_FREE char *reason = alloc_printf("%s %s", destination, rest);
    connector->done(connector->context,
                    &(struct connect_outcome){.status = status, .fd = -1, .reason = reason});
    connector_cancel(connector);
}

static void wait_for(struct connector *connector, short what, int64_t ms, event_callback_fn callback)
{
    if (connector->event)
        event_free(connector->event);
    connector->event =
        alloc_checked(event_new(connector->network->base, connector->fd, what, callback, connector));
    const struct timeval timeout = clock_interval(ms);
    event_add(connector->event, &timeout);
}

static void on_upstream_response(evutil_socket_t fd, UNUSED short what, void *context)
{
    struct connector *connector = context;
    char bytes[1024];
    ssize_t got = recv(fd, bytes, sizeof bytes, 0);
    if (got > 0)
        buffer_append(&connector->upstream_response, bytes, (size_t)got);

    struct proxy_response response;
    AUTO_BUFFER struct buffer unused = {0};
    enum parse_result result =
        proxy_parse_response(buffer_slice(&connector->upstream_response), &response, &unused);
    if (result == PARSE_INCOMPLETE && got > 0) {
        wait_for(connector, EV_READ, LAST_ATTEMPT_MS, on_upstream_response);
    } else if (result != PARSE_DONE) {
        fail(connector, CONNECT_FAILED, "cannot be reached: the worker's own proxy gave no answer");
    } else if (response.is_interim || response.status >= HTTP_FIRST_REDIRECT) {
        fail(connector, CONNECT_FAILED, "cannot be reached: the worker's own proxy answered %d",
             response.status);
    } else {
        buffer_drop_front(&connector->upstream_response, response.size);
        succeed(connector);
    }
}

static void try_next_address(struct connector *connector, int last_failure);

static void on_connected(evutil_socket_t fd, short what, void *context)
{
    struct connector *connector = context;
    const struct buffer *request = &connector->upstream_request;
    int failure = ETIMEDOUT;
    if (what & EV_WRITE)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});

    if (failure)
        try_next_address(connector, failure);
    else if (request->size == 0)
        succeed(connector);
    else if (send(fd, request->data, request->size, MSG_NOSIGNAL) == (ssize_t)request->size)
        wait_for(connector, EV_READ, LAST_ATTEMPT_MS, on_upstream_response);
    else
        try_next_address(connector, EPIPE);
}

static void try_next_address(struct connector *connector, int last_failure)
{
    bool to_upstream = connector->upstream_request.size > 0;
    uint16_t port = to_upstream ? connector->network->upstream.destination.port : connector->destination.port;
    while (connector->tried < connector->candidates.count) {
        struct sockaddr_storage address;
        socklen_t size =
            address_to_socket(&connector->candidates.addresses[connector->tried++], port, &address);
        drop_attempt(connector);
        connector->fd = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (connector->fd >= 0)
            socket_bound_buffers(connector->fd);
        if (connector->fd >= 0 &&
            setsockopt(connector->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
            (connect(connector->fd, (const struct sockaddr *)&address, size) == 0 || errno == EINPROGRESS)) {
            bool is_last = connector->tried == connector->candidates.count;
            wait_for(connector, EV_WRITE, is_last ? LAST_ATTEMPT_MS : ATTEMPT_MS, on_connected);
            return;
        }
        last_failure = errno;
    }
    enum connect_status status = last_failure == ETIMEDOUT      ? CONNECT_TIMED_OUT
                                 : last_failure == ECONNREFUSED ? CONNECT_REFUSED
                                                                : CONNECT_FAILED;
    fail(connector, status, "cannot be reached: %s%s", to_upstream ? "the worker's own proxy: " : "",
         strerror(last_failure));
}

static void on_upstream_found(void *context, struct lookup_result *result)
{
    struct connector *connector = context;
    connector->lookup = NULL;
    connector->candidates = *result;
    try_next_address(connector, EHOSTUNREACH);
}

static void look_up(struct connector *connector, const char *host, lookup_done_fn *found)
{
    connector->lookup = lookup_start(connector->network->resolver, host, connector->grant, found, connector);
}

static void on_destination_found(void *context, struct lookup_result *result)
{
    struct connector *connector = context;
    const struct upstream_proxy *upstream = &connector->network->upstream;
    connector->lookup = NULL;
    const char *refused = resolver_drop_refused(connector->network->resolver, &connector->network->rules,
                                                connector->destination.port, result);
    connector->candidates = *result;
    if (result->failure) {
        fail(connector, CONNECT_UNKNOWN_HOST, "cannot be looked up: %s", result->failure);
    } else if (connector->candidates.count == 0) {
        fail(connector, CONNECT_FORBIDDEN, "%s %s, which the operator has not opened to sandboxes",
             connector->destination.is_address ? "is" : "resolves to", refused ?: "no IP address");
    } else if (upstream_proxy_serves(upstream, &connector->destination)) {
        struct destination checked = {.is_address = true, .port = connector->destination.port};
        address_format(&connector->candidates.addresses[0], checked.host);
        upstream_proxy_append_request(upstream, &checked, &connector->upstream_request);
        alloc_require(!connector->upstream_request.failed);
        look_up(connector, upstream->destination.host, on_upstream_found);
    } else {
        try_next_address(connector, EHOSTUNREACH);
    }
}

static void on_started(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct connector *connector = context;
    const char *refusal =
        rules_refuse_host(&connector->network->rules, connector->grant, &connector->destination);
    if (refusal)
        fail(connector, CONNECT_FORBIDDEN, "%s", refusal);
    else
        look_up(connector, connector->destination.host, on_destination_found);
}

struct connector *connector_start(struct network *network, const struct grant *grant,
                                  const struct destination *destination, connect_done_fn *done, void *context)
{
    struct connector *connector = NEW(struct connector);
    *connector = (struct connector){network, grant, *destination, done, context, .fd = -1};
    wait_for(connector, 0, 0, on_started);
    return connector;
}
