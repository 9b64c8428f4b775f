#include "worker/agent/relay.h"

#include <sys/param.h>

void relay_start(struct relay *relay, int fd, uint32_t type, uint32_t stream, int64_t limit)
{
    *relay = (struct relay){
        .fd = fd,
        .type = type,
        .stream = stream,
        .room = limit == CHANNEL_NO_VALUE ? UINT64_MAX : (uint64_t)limit,
    };
}

static void keep_tail(struct relay *relay, const char *data, size_t size)
{
    size_t fresh = MIN(size, sizeof relay->tail);
    size_t old = MIN(relay->tail_size, sizeof relay->tail - fresh);
    memmove(relay->tail, relay->tail + relay->tail_size - old, old);
    memcpy(relay->tail + old, data + size - fresh, fresh);
    relay->tail_size = old + fresh;
    relay->excess += size;
}

bool relay_pump(struct relay *relay, struct channel *channel)
{
    if (relay->fd < 0)
        return false;
    char bytes[FRAME_MAX_PAYLOAD];
    ssize_t got = read(relay->fd, bytes, sizeof bytes);
    if (got == 0)
        close_at(&relay->fd);
    if (got <= 0)
        return false;

    size_t sent = MIN((uint64_t)got, relay->room);
    if (sent > 0)
        channel_queue(channel, relay->type, relay->stream, bytes, sent);
    relay->room -= sent;
    if (sent < (size_t)got)
        keep_tail(relay, bytes + sent, (size_t)got - sent);
    return true;
}

void relay_finish(struct relay *relay, struct channel *channel)
{
    while (relay_pump(relay, channel))
        continue;
    close_at(&relay->fd);

    const struct output_span gap = {relay->type, relay->excess - relay->tail_size};
    if (gap.size > 0)
        channel_queue(channel, FRAME_SKIPPED, relay->stream, &gap, sizeof gap);
    if (relay->tail_size > 0)
        channel_queue(channel, relay->type, relay->stream, relay->tail, relay->tail_size);
}
