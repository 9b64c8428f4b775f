#include "worker/guest/agent/ports/inbound.h"

#include <netinet/in.h>

enum inbound_state {
    INBOUND_TRYING_IPV4,
    INBOUND_TRYING_IPV6, /* where a server that listens on "localhost" may be */
    INBOUND_OPEN,
    INBOUND_FAILED, /* the worker has yet to close it */
};

struct inbound {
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

static void try_next_address(struct inbound *inbound)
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

static bool open_inbound(struct ports *ports, const struct frame *frame)
{
    uint32_t port;
    if (!frame_unpack(frame, &port, sizeof port) || ports->count == INBOUND_MAX_COUNT)
        return false;
    if (!ports->inbounds && !(ports->inbounds = calloc(INBOUND_MAX_COUNT, sizeof *ports->inbounds)))
        return false;

    const struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = start_connecting((const struct sockaddr *)&address, sizeof address);
    struct inbound *inbound = &ports->inbounds[ports->count++];
    *inbound =
        (struct inbound){INBOUND_TRYING_IPV4, (uint16_t)port, tunnel_of(ports->channel, frame->stream, fd)};
    if (fd < 0)
        try_next_address(inbound);
    return true;
}

static void close_inbound(struct ports *ports, struct inbound *inbound)
{
    tunnel_release(&inbound->tunnel);
    *inbound = ports->inbounds[--ports->count];
    if (ports->count == 0)
        free(TAKE_PTR(ports->inbounds));
}

/* A server that takes no more may still have an answer, so a failed write ends nothing. */
static void move_bytes(struct tunnel *tunnel, bool readable)
{
    tunnel_write(tunnel);
    if (readable && !tunnel_read(tunnel))
        tunnel_end(tunnel);
}

static struct inbound *find_inbound(const struct ports *ports, uint32_t stream)
{
    for (size_t i = 0; i < ports->count; i++)
        if (ports->inbounds[i].tunnel.stream == stream)
            return &ports->inbounds[i];
    return NULL;
}

bool ports_receive(struct ports *ports, const struct frame *frame)
{
    if (frame->type == FRAME_TUNNEL_CONNECT)
        return open_inbound(ports, frame);
    struct inbound *inbound = find_inbound(ports, frame->stream);
    if (!inbound)
        return false;

    if (frame->type == FRAME_TUNNEL_CLOSE)
        close_inbound(ports, inbound);
    else if (inbound->state != INBOUND_FAILED && !tunnel_receive(&inbound->tunnel, frame))
        return false;
    else if (inbound->state == INBOUND_OPEN)
        move_bytes(&inbound->tunnel, false);
    return true;
}

size_t ports_prepare_poll(const struct ports *ports, struct pollfd *fds)
{
    bool has_room = channel_backlog(ports->channel) < TUNNEL_MAX_BACKLOG;
    for (size_t i = 0; i < ports->count; i++) {
        const struct tunnel *tunnel = &ports->inbounds[i].tunnel;
        bool is_open = ports->inbounds[i].state == INBOUND_OPEN;
        int events = (is_open && has_room && tunnel_wants_to_read(tunnel) ? POLLIN : 0) |
                     (!is_open || tunnel_wants_to_write(tunnel) ? POLLOUT : 0);
        fds[i] = (struct pollfd){.fd = events ? tunnel->fd : -1, .events = (short)events};
    }
    return ports->count;
}

static void finish_connecting(struct inbound *inbound)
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

/* Every ready socket has its turn, even past the backlog's bound: the windows limit what that adds. */
void ports_after_poll(struct ports *ports, const struct pollfd *fds)
{
    for (size_t i = 0; i < ports->count; i++) {
        struct inbound *inbound = &ports->inbounds[i];
        if (fds[i].revents && inbound->state == INBOUND_OPEN)
            move_bytes(&inbound->tunnel, fds[i].events & POLLIN);
        else if (fds[i].revents)
            finish_connecting(inbound);
    }
}
