#include "worker/guest/agent/processes/output_pipe.h"

#include "worker/guest/agent/usage/clock.h"

#include <sys/ioctl.h>
#include <sys/param.h>

enum {
    MAX_BACKLOG = 4 * FRAME_MAX_PAYLOAD, /* beyond it, a slow worker slows the subprocess down */

    /* Output without a limit would otherwise take a whole core of the worker's. */
    PACE_BYTES_PER_US = 64,
    PACE_LEAST_READ_BYTES = 16384, /* what even the smallest read counts for */
    PACE_BURST_US = 20000,
};

/* Of all paced relays together. */
static int64_t next_paced_read_us;

void relay_start(struct relay *relay, struct channel *channel, uint32_t stream, int fd, uint32_t type,
                 const struct subprocess_start *start)
{
    relay->channel = channel;
    relay->stream = stream;
    relay->fd = fd;
    relay->ring.fd = -1;
    relay->type = type;
    relay->paced = start->flags & SUBPROCESS_IS_PACED;
    relay->bounded = start->output_bytes != CHANNEL_NO_VALUE;
    relay->credit = start->output_window > 0 && type != FRAME_CONTROL ? start->output_window : INT64_MAX;
    relay->room = start->output_bytes == CHANNEL_NO_VALUE ? UINT64_MAX : (uint64_t)start->output_bytes;
}

int relay_prepare_poll(const struct relay *relay, int64_t *due_us)
{
    if (relay->fd < 0 || relay->credit <= 0 || channel_backlog(relay->channel) >= MAX_BACKLOG)
        return -1;
    if (!relay->paced || next_paced_read_us <= moment_now())
        return relay->fd;
    *due_us = MIN(*due_us, next_paced_read_us);
    return -1;
}

static void keep_pace(size_t size)
{
    int64_t earliest_us = moment_now() - PACE_BURST_US;
    next_paced_read_us =
        MAX(next_paced_read_us, earliest_us) + (int64_t)MAX(size, PACE_LEAST_READ_BYTES) / PACE_BYTES_PER_US;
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

static void pass_on(void *context, struct slice bytes)
{
    struct relay *relay = context;
    relay->credit -= (int64_t)bytes.size;
    /* Where the bytes have a bound, only the number of reads needs one. */
    if (relay->paced && !(relay->bounded && bytes.size >= PACE_LEAST_READ_BYTES))
        keep_pace(bytes.size);

    size_t sent = MIN(bytes.size, relay->room);
    if (sent > 0)
        channel_queue(relay->channel, relay->type, relay->stream, bytes.data, sent);
    relay->room -= sent;
    if (sent < bytes.size)
        keep_tail(relay, bytes.data + sent, bytes.size - sent);
}

void relay_pump_ring(struct relay *relay)
{
    ring_reader_drain(&relay->ring, pass_on, relay);
}

size_t relay_pump(struct relay *relay, size_t most)
{
    /* What enters the pipe from here on may be later than what enters the ring, so it waits for its turn. */
    int waiting;
    if (relay->ring.mapped && ioctl(relay->fd, FIONREAD, &waiting) == 0 && waiting > 0)
        most = MIN(most, (size_t)waiting);
    relay_pump_ring(relay);
    if (relay->fd < 0)
        return 0;
    char bytes[FRAME_MAX_PAYLOAD];
    ssize_t got = read(relay->fd, bytes, MIN(most, sizeof bytes));
    if (got == 0 || (got < 0 && errno != EAGAIN))
        close_at(&relay->fd);
    if (got <= 0)
        return 0;
    ring_reader_count_piped(&relay->ring, relay->fd, (size_t)got);
    pass_on(relay, (struct slice){bytes, (size_t)got});
    return (size_t)got;
}

/* Bounded, since some process may still be writing. */
void relay_drain(struct relay *relay)
{
    for (size_t total = 0, got; total < LARGEST_PIPE_BYTES && (got = relay_pump(relay, SIZE_MAX)) > 0;)
        total += got;
}

void relay_finish(struct relay *relay)
{
    relay_drain(relay);
    close_at(&relay->fd);
    ring_reader_close(&relay->ring);

    const struct output_span gap = {relay->type, relay->excess - relay->tail_size};
    if (gap.size > 0)
        channel_queue(relay->channel, FRAME_SKIPPED, relay->stream, &gap, sizeof gap);
    if (relay->tail_size > 0)
        channel_queue(relay->channel, relay->type, relay->stream, relay->tail, relay->tail_size);
}
