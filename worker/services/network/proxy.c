#include "worker/services/network/proxy.h"

#include "common/alloc/alloc.h"
#include "common/log/log.h"
#include "worker/guest/channel/messages.h"
#include "worker/services/network/connection.h"
#include "worker/services/network/local_server.h"

#define HOST "127.0.0.1"
#define PORT "61080"
_Static_assert(PROXY_PORT == 61080, "the variables name the agent's port");

#define HTTP_URL LOCAL_SERVER_URL
#define LOCAL_HOSTS "localhost,127.0.0.1,::1"

static const char *const proxy_variables[] = {
    "http_proxy=" HTTP_URL,
    "HTTP_PROXY=" HTTP_URL,
    "https_proxy=" HTTP_URL,
    "HTTPS_PROXY=" HTTP_URL,
    /* Python prefers the lower-case one, and its httpx fails at the mere sight of SOCKS without an extra. */
    "all_proxy=" HTTP_URL,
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
    struct proxy_setup lent;
    uint32_t borrower; /* a subprocess's stream, or 0 */
    uint32_t first_stream;
    bool has_no_port;
    struct connection *connections[TUNNEL_MAX_COUNT];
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
    proxy->lent = proxy->setup;
    proxy->lent.grant = grant;
    proxy->borrower = stream;
}

static void proxy_end_override(struct proxy *proxy)
{
    proxy->borrower = 0;
    for (size_t i = 0; i < TUNNEL_MAX_COUNT; i++)
        if (proxy->connections[i] && connection_setup(proxy->connections[i]) == &proxy->lent)
            connection_close(proxy->connections[i]);
}

static const struct proxy_setup *setup_for(const struct proxy *proxy, const struct frame *open)
{
    uint32_t owner;
    bool borrows = proxy->borrower && frame_unpack(open, &owner, sizeof owner) && owner == proxy->borrower;
    return borrows ? &proxy->lent : &proxy->setup;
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

    struct connection **place = &proxy->connections[index];
    if (*place)
        return connection_receive(*place, frame);
    if (frame->type == FRAME_TUNNEL_OPEN)
        connection_open(setup_for(proxy, frame), frame->stream, place);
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
