/*
 * The host is checked, then looked up once; its addresses are checked, and those that pass are tried in turn.
 * Nothing looks the name up again, so it cannot change its address between the check and the connection. For
 * the same reason a gateway is asked for the address.
 */
#include "worker/services/network/connector.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/loop/socket_buffers.h"
#include "worker/services/network/handshake.h"
#include "worker/services/network/network.h"

#include <netinet/tcp.h>
#include <stdarg.h>

enum {
    LAST_ATTEMPT_MS = 20000,
    ATTEMPT_MS = 4000, /* where there is another address to try */
};

struct dial {
    struct network *network;
    const struct grant *grant;
    struct destination destination;
    dial_done_fn *done;
    void *context;

    struct lookup *lookup;
    struct answer candidates; /* the destination's, or the gateway's */
    size_t tried;
    int fd;
    struct event *event;

    struct buffer gateway_request; /* empty unless it goes that way */
    struct buffer gateway_answer;
};

static void drop_attempt(struct dial *dial)
{
    if (dial->event)
        event_free(TAKE_PTR(dial->event));
    close_at(&dial->fd);
}

void dial_cancel(struct dial *dial)
{
    if (!dial)
        return;
    lookup_cancel(dial->lookup);
    drop_attempt(dial);
    buffer_release(&dial->gateway_request);
    buffer_release(&dial->gateway_answer);
    free(dial);
}

static void succeed(struct dial *dial)
{
    const struct dial_outcome outcome = {REACH_CONNECTED, TAKE_FD(dial->fd),
                                         buffer_slice(&dial->gateway_answer), NULL};
    dial->done(dial->context, &outcome);
    dial_cancel(dial);
}

/* The reason starts with the destination. */
static PRINTF_LIKE(3, 4) void fail(struct dial *dial, enum reach reach, const char *format, ...)
{
    char destination[DESTINATION_TEXT_SIZE], rest[256];
    destination_format(&dial->destination, destination);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(rest, sizeof rest, format, arguments);
    va_end(arguments);
    AUTO_FREE char *reason = alloc_printf("%s %s", destination, rest);
    dial->done(dial->context, &(struct dial_outcome){.reach = reach, .fd = -1, .reason = reason});
    dial_cancel(dial);
}

static void wait_for(struct dial *dial, short what, int64_t ms, event_callback_fn callback)
{
    if (dial->event)
        event_free(dial->event);
    dial->event = alloc_checked(event_new(dial->network->base, dial->fd, what, callback, dial));
    const struct timeval patience = clock_interval(ms);
    event_add(dial->event, &patience);
}

static void on_gateway_answer(evutil_socket_t fd, UNUSED short what, void *context)
{
    struct dial *dial = context;
    char bytes[1024];
    ssize_t got = recv(fd, bytes, sizeof bytes, 0);
    if (got > 0)
        buffer_append(&dial->gateway_answer, bytes, (size_t)got);

    struct http_response response;
    AUTO_BUFFER struct buffer unused = {0};
    enum parse_result result = http_parse_response(buffer_slice(&dial->gateway_answer), &response, &unused);
    if (result == PARSE_INCOMPLETE && got > 0) {
        wait_for(dial, EV_READ, LAST_ATTEMPT_MS, on_gateway_answer);
    } else if (result != PARSE_DONE) {
        fail(dial, REACH_FAILED, "cannot be reached: the worker's own proxy gave no answer");
    } else if (response.is_interim || response.status >= HTTP_FIRST_REDIRECT) {
        fail(dial, REACH_FAILED, "cannot be reached: the worker's own proxy answered %d", response.status);
    } else {
        buffer_drop_front(&dial->gateway_answer, response.size);
        succeed(dial);
    }
}

static void try_next_address(struct dial *dial, int last_failure);

static void on_connected(evutil_socket_t fd, short what, void *context)
{
    struct dial *dial = context;
    const struct buffer *request = &dial->gateway_request;
    int failure = ETIMEDOUT;
    if (what & EV_WRITE)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});

    if (failure)
        try_next_address(dial, failure);
    else if (request->size == 0)
        succeed(dial);
    else if (send(fd, request->data, request->size, MSG_NOSIGNAL) == (ssize_t)request->size)
        wait_for(dial, EV_READ, LAST_ATTEMPT_MS, on_gateway_answer);
    else
        try_next_address(dial, EPIPE);
}

static void try_next_address(struct dial *dial, int last_failure)
{
    bool to_gateway = dial->gateway_request.size > 0;
    uint16_t port = to_gateway ? dial->network->gateway.destination.port : dial->destination.port;
    while (dial->tried < dial->candidates.count) {
        struct sockaddr_storage address;
        socklen_t size = address_to_socket(&dial->candidates.addresses[dial->tried++], port, &address);
        drop_attempt(dial);
        dial->fd = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (dial->fd >= 0)
            socket_bound_buffers(dial->fd);
        if (dial->fd >= 0 && setsockopt(dial->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
            (connect(dial->fd, (const struct sockaddr *)&address, size) == 0 || errno == EINPROGRESS)) {
            bool is_last = dial->tried == dial->candidates.count;
            wait_for(dial, EV_WRITE, is_last ? LAST_ATTEMPT_MS : ATTEMPT_MS, on_connected);
            return;
        }
        last_failure = errno;
    }
    enum reach reach = last_failure == ETIMEDOUT      ? REACH_TIMED_OUT
                       : last_failure == ECONNREFUSED ? REACH_REFUSED
                                                      : REACH_FAILED;
    fail(dial, reach, "cannot be reached: %s%s", to_gateway ? "the worker's own proxy: " : "",
         strerror(last_failure));
}

static void on_gateway_found(void *context, struct answer *answer)
{
    struct dial *dial = context;
    dial->lookup = NULL;
    dial->candidates = *answer;
    try_next_address(dial, EHOSTUNREACH);
}

static void look_up(struct dial *dial, const char *host, lookup_done_fn *found)
{
    dial->lookup = lookup_start(dial->network->resolver, host, dial->grant, found, dial);
}

static void ask_gateway_for(struct dial *dial, const struct destination *destination)
{
    gateway_append_request(&dial->network->gateway, destination, &dial->gateway_request);
    alloc_require(!dial->gateway_request.failed);
    look_up(dial, dial->network->gateway.destination.host, on_gateway_found);
}

static void on_destination_found(void *context, struct answer *answer)
{
    struct dial *dial = context;
    dial->lookup = NULL;
    const char *refused =
        resolver_drop_refused(dial->network->resolver, &dial->network->rules, dial->destination.port, answer);
    dial->candidates = *answer;
    if (answer->failure) {
        fail(dial, REACH_UNKNOWN_HOST, "cannot be looked up: %s", answer->failure);
    } else if (dial->candidates.count == 0) {
        fail(dial, REACH_FORBIDDEN, "%s %s, which the operator has not opened to sandboxes",
             dial->destination.is_address ? "is" : "resolves to", refused ? refused : "no IP address");
    } else if (gateway_serves(&dial->network->gateway, &dial->destination)) {
        struct destination checked = {.is_address = true, .port = dial->destination.port};
        address_format(&dial->candidates.addresses[0], checked.host);
        ask_gateway_for(dial, &checked);
    } else {
        try_next_address(dial, EHOSTUNREACH);
    }
}

static void on_started(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct dial *dial = context;
    const char *refusal = rules_refuse_host(&dial->network->rules, dial->grant, &dial->destination);
    if (refusal)
        fail(dial, REACH_FORBIDDEN, "%s", refusal);
    else
        look_up(dial, dial->destination.host, on_destination_found);
}

struct dial *dial_start(struct network *network, const struct grant *grant,
                        const struct destination *destination, dial_done_fn *done, void *context)
{
    struct dial *dial = NEW(struct dial);
    *dial = (struct dial){network, grant, *destination, done, context, .fd = -1};
    wait_for(dial, 0, 0, on_started);
    return dial;
}
