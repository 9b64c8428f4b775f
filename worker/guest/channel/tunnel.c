#include "worker/guest/channel/tunnel.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

enum {
    LEAST_CREDIT = TUNNEL_WINDOW_BYTES / 4, /* less is not worth a frame */
};

static int set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value);
}

int tunnel_new_socket(int family, int buffer_bytes)
{
    AUTO_CLOSE int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || set_option(fd, SOL_SOCKET, SO_RCVBUF, buffer_bytes) < 0 ||
        set_option(fd, SOL_SOCKET, SO_SNDBUF, buffer_bytes) < 0 ||
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) < 0)
        return -1;
    return TAKE_FD(fd);
}

struct tunnel tunnel_of(struct channel *channel, uint32_t stream, int fd)
{
    return (struct tunnel){.channel = channel, .stream = stream, .fd = fd, .credit = TUNNEL_WINDOW_BYTES};
}

void tunnel_release(struct tunnel *tunnel)
{
    close_at(&tunnel->fd);
    buffer_release(&tunnel->pending);
}

static bool receive_data(struct tunnel *tunnel, struct slice data)
{
    if (tunnel->peer_ended || data.size > TUNNEL_WINDOW_BYTES - tunnel->owed)
        return false;
    tunnel->owed += data.size;
    if (!tunnel->shut)
        buffer_append(&tunnel->pending, data.data, data.size);
    return !tunnel->pending.failed;
}

static bool receive_credit(struct tunnel *tunnel, const struct frame *frame)
{
    uint32_t more;
    if (!frame_unpack(frame, &more, sizeof more) || more > TUNNEL_WINDOW_BYTES - tunnel->credit)
        return false;
    tunnel->credit += more;
    return true;
}

bool tunnel_receive(struct tunnel *tunnel, const struct frame *frame)
{
    switch (frame->type) {
    case FRAME_TUNNEL_DATA:
        return receive_data(tunnel, frame->payload);
    case FRAME_TUNNEL_CREDIT:
        return receive_credit(tunnel, frame);
    case FRAME_TUNNEL_END:
        return !TAKE_AND_LEAVE(tunnel->peer_ended, true);
    default:
        return false;
    }
}

void tunnel_send(struct tunnel *tunnel, struct slice bytes)
{
    if (bytes.size == 0)
        return;
    channel_queue(tunnel->channel, FRAME_TUNNEL_DATA, tunnel->stream, bytes.data, bytes.size);
    tunnel->credit -= bytes.size;
}

void tunnel_end(struct tunnel *tunnel)
{
    channel_queue(tunnel->channel, FRAME_TUNNEL_END, tunnel->stream, NULL, 0);
    tunnel->ended = true;
}

static bool must_wait(void)
{
    return errno == EAGAIN || errno == EINTR;
}

bool tunnel_read(struct tunnel *tunnel)
{
    if (!tunnel_wants_to_read(tunnel))
        return true;
    char bytes[TUNNEL_WINDOW_BYTES];
    ssize_t got = recv(tunnel->fd, bytes, tunnel->credit, 0);
    if (got < 0)
        return must_wait();
    if (got == 0)
        tunnel_end(tunnel);
    tunnel_send(tunnel, (struct slice){bytes, (size_t)got});
    return true;
}

static bool write_pending(struct tunnel *tunnel)
{
    ssize_t sent = send(tunnel->fd, tunnel->pending.data, tunnel->pending.size, MSG_NOSIGNAL);
    if (sent < 0)
        return must_wait();
    buffer_drop_front(&tunnel->pending, (size_t)sent);
    return true;
}

void tunnel_give_credit(struct tunnel *tunnel)
{
    uint32_t more = (uint32_t)(tunnel->owed - tunnel->pending.size);
    if (tunnel->peer_ended || more < LEAST_CREDIT)
        return;
    tunnel->owed -= more;
    channel_queue(tunnel->channel, FRAME_TUNNEL_CREDIT, tunnel->stream, &more, sizeof more);
}

bool tunnel_write(struct tunnel *tunnel)
{
    bool works = tunnel->shut || !tunnel_wants_to_write(tunnel) || write_pending(tunnel);
    tunnel->shut |= !works;
    if (!tunnel->shut && tunnel_wants_to_write(tunnel))
        return true;

    buffer_release(&tunnel->pending);
    if (tunnel->peer_ended && !tunnel->shut) {
        shutdown(tunnel->fd, SHUT_WR);
        tunnel->shut = true;
    }
    tunnel_give_credit(tunnel);
    return works;
}
