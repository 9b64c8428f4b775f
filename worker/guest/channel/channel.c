#include "worker/guest/channel/channel.h"

#include <sys/socket.h>

void channel_release(struct channel *channel)
{
    frame_reader_release(&channel->incoming);
    buffer_release(&channel->outgoing);
    channel->sent = 0;
}

void channel_queue(struct channel *channel, uint32_t type, uint32_t stream, const void *payload, size_t size)
{
    frame_append(&channel->outgoing, type, stream, payload, size);
}

size_t channel_backlog(const struct channel *channel)
{
    return channel->outgoing.size - channel->sent;
}

static ssize_t write_without_sigpipe(int fd, const char *data, size_t size)
{
    ssize_t sent = send(fd, data, size, MSG_NOSIGNAL);
    return sent < 0 && errno == ENOTSOCK ? write(fd, data, size) : sent;
}

int channel_flush(struct channel *channel)
{
    if (channel->outgoing.failed)
        return -ENOMEM;
    if (channel_backlog(channel) == 0)
        return 0;

    ssize_t sent = write_without_sigpipe(channel->write_fd, channel->outgoing.data + channel->sent,
                                         channel_backlog(channel));
    if (sent < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : -errno;
    channel->sent += (size_t)sent;

    /* Compacting only once half is sent moves each byte at most once on average. */
    if (channel_backlog(channel) == 0) {
        buffer_release(&channel->outgoing);
        channel->sent = 0;
    } else if (channel->sent > channel_backlog(channel)) {
        buffer_drop_front(&channel->outgoing, channel->sent);
        channel->sent = 0;
    }
    return 0;
}

int channel_fill(struct channel *channel)
{
    char bytes[sizeof(struct frame_header) + FRAME_MAX_PAYLOAD];
    ssize_t got = read(channel->read_fd, bytes, sizeof bytes);
    if (got < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : -errno;
    if (got == 0)
        return -EPIPE;
    buffer_append(&channel->incoming.bytes, bytes, (size_t)got);
    return 0;
}
