#include "worker/guest/agent/ports/inbound.h"

#include <netinet/in.h>

enum inbound_state {
    INBOUND_TRYING_IPV4,
    INBOUND_TRYING_IPV6, /* where a server that listens on "localhost" may be */
    INBOUND_OPEN,
    INBOUND_FAILED, /* the worker has yet to close it */
};

struct inbound_tunnel {
    enum inbound_state state;
    uint16_t port;
    struct tunnel tunnel;
};

static int start_connecting(const struct sockaddr *address, socklen_t size)
{
    AUTO_CLOSE int fd = tunnel_new_socket(address->sa_family, TUNNEL_WINDOW_BYTES);
    if (fd < 0 || (connect(fd, address, size) < 0 && errno != EINPROGRESS))
        return -1;
    return TAKE_FD(fd);
}

static void try_next_address(struct inbound_tunnel *inbound)
{
    struct tunnel *tunnel = &inbound->tunnel;
    const struct sockaddr_in6 address = {
        .sin6_family = AF_INET6, .sin6_port = htons(inbound->port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    close_at(&tunnel->fd);
    if (inbound->state == INBOUND_TRYING_IPV4)
        tunnel->fd = start_connecting((const struct sockaddr *)&address, sizeof address);
    inbound->state = tunnel->fd >= 0 ? INBOUND_TRYING_IPV6 : INBOUND_FAILED;
    if (inbound->state == INBOUND_FAILED) {
        tunnel_release(tunnel);
        channel_queue(tunnel->channel, FRAME_TUNNEL_RESET, tunnel->stream, NULL, 0);
    }
}

static bool open_inbound(struct inbound_tunnels *tunnels, const struct frame *frame)
{
    uint32_t port;
    if (!frame_unpack(frame, &port, sizeof port) || tunnels->count == INBOUND_MAX_COUNT)
        return false;
    if (!tunnels->items && !(tunnels->items = calloc(INBOUND_MAX_COUNT, sizeof *tunnels->items)))
        return false;

    const struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = start_connecting((const struct sockaddr *)&address, sizeof address);
    struct inbound_tunnel *inbound = &tunnels->items[tunnels->count++];
    *inbound = (struct inbound_tunnel){INBOUND_TRYING_IPV4, (uint16_t)port,
                                       tunnel_of(tunnels->channel, frame->stream, fd)};
    if (fd < 0)
        try_next_address(inbound);
    return true;
}

static void close_inbound(struct inbound_tunnels *tunnels, struct inbound_tunnel *inbound)
{
    tunnel_release(&inbound->tunnel);
    *inbound = tunnels->items[--tunnels->count];
    if (tunnels->count == 0)
        free(TAKE_PTR(tunnels->items));
}

/* A server that has stopped reading may still answer, so a failed write ends nothing. */
static void move_bytes(struct tunnel *tunnel, bool readable)
{
    tunnel_write(tunnel);
    if (readable && !tunnel_read(tunnel))
        tunnel_end(tunnel);
}

static struct inbound_tunnel *find_inbound(const struct inbound_tunnels *tunnels, uint32_t stream)
{
    for (size_t i = 0; i < tunnels->count; i++)
        if (tunnels->items[i].tunnel.stream == stream)
            return &tunnels->items[i];
    return NULL;
}

bool inbound_receive(struct inbound_tunnels *tunnels, const struct frame *frame)
{
    if (frame->type == FRAME_TUNNEL_CONNECT)
        return open_inbound(tunnels, frame);
    struct inbound_tunnel *inbound = find_inbound(tunnels, frame->stream);
    if (!inbound)
        return false;

    if (frame->type == FRAME_TUNNEL_CLOSE)
        close_inbound(tunnels, inbound);
    else if (inbound->state != INBOUND_FAILED && !tunnel_receive(&inbound->tunnel, frame))
        return false;
    else if (inbound->state == INBOUND_OPEN)
        move_bytes(&inbound->tunnel, false);
    return true;
}

size_t inbound_prepare_poll(const struct inbound_tunnels *tunnels, struct pollfd *fds)
{
    bool has_room = channel_backlog(tunnels->channel) < TUNNEL_MAX_BACKLOG;
    for (size_t i = 0; i < tunnels->count; i++) {
        const struct tunnel *tunnel = &tunnels->items[i].tunnel;
        bool is_open = tunnels->items[i].state == INBOUND_OPEN;
        fds[i] = tunnel_poll_entry(tunnel->fd, is_open && has_room && tunnel_wants_to_read(tunnel),
                                   !is_open || tunnel_wants_to_write(tunnel));
    }
    return tunnels->count;
}

static void finish_connecting(struct inbound_tunnel *inbound)
{
    int failure = 0;
    socklen_t size = sizeof failure;
    if (getsockopt(inbound->tunnel.fd, SOL_SOCKET, SO_ERROR, &failure, &size) < 0 || failure) {
        try_next_address(inbound);
        return;
    }
    inbound->state = INBOUND_OPEN;
    move_bytes(&inbound->tunnel, false);
}

/* Every ready socket is served, even past TUNNEL_MAX_BACKLOG: the windows limit what that adds. */
void inbound_after_poll(struct inbound_tunnels *tunnels, const struct pollfd *fds)
{
    for (size_t i = 0; i < tunnels->count; i++) {
        struct inbound_tunnel *inbound = &tunnels->items[i];
        if (fds[i].revents && inbound->state == INBOUND_OPEN)
            move_bytes(&inbound->tunnel, fds[i].events & POLLIN);
        else if (fds[i].revents)
            finish_connecting(inbound);
    }
}
