#include "worker/guest/agent/processes/output_pipe.h"

#include "worker/guest/agent/usage/clock.h"

#include <sys/ioctl.h>
#include <sys/param.h>

enum {
    MAX_BACKLOG = 4 * FRAME_MAX_PAYLOAD, /* past this, a slow worker slows the subprocess down */

    /* Output without a limit would otherwise take a whole core of the worker's. */
    PACE_BYTES_PER_US = 64,
    PACE_LEAST_READ_BYTES = 16384, /* what even the smallest read counts for */
    PACE_BURST_US = 20000,
};

/* All paced pipes share one rate. */
static int64_t next_paced_read_us;

void output_pipe_start(struct output_pipe *output, struct channel *channel, uint32_t stream, int fd,
                       uint32_t type, const struct subprocess_start *start)
{
    output->channel = channel;
    output->stream = stream;
    output->fd = fd;
    output->ring.fd = -1;
    output->type = type;
    output->paced = start->flags & SUBPROCESS_IS_PACED;
    output->bounded = start->output_bytes != CHANNEL_NO_VALUE;
    output->credit = start->output_window > 0 && type != FRAME_CONTROL ? start->output_window : INT64_MAX;
    output->room = start->output_bytes == CHANNEL_NO_VALUE ? UINT64_MAX : (uint64_t)start->output_bytes;
}

int output_pipe_prepare_poll(const struct output_pipe *output, int64_t *due_us)
{
    if (output->fd < 0 || output->credit <= 0 || channel_backlog(output->channel) >= MAX_BACKLOG)
        return -1;
    if (!output->paced || next_paced_read_us <= clock_now_us())
        return output->fd;
    *due_us = MIN(*due_us, next_paced_read_us);
    return -1;
}

static void keep_pace(size_t size)
{
    int64_t earliest_us = clock_now_us() - PACE_BURST_US;
    next_paced_read_us =
        MAX(next_paced_read_us, earliest_us) + (int64_t)MAX(size, PACE_LEAST_READ_BYTES) / PACE_BYTES_PER_US;
}

static void keep_tail(struct output_pipe *output, const char *data, size_t size)
{
    size_t fresh = MIN(size, sizeof output->tail);
    size_t old = MIN(output->tail_size, sizeof output->tail - fresh);
    memmove(output->tail, output->tail + output->tail_size - old, old);
    memcpy(output->tail + old, data + size - fresh, fresh);
    output->tail_size = old + fresh;
    output->excess += size;
}

static void pass_on(void *context, struct slice bytes)
{
    struct output_pipe *output = context;
    output->credit -= (int64_t)bytes.size;
    /* Where the bytes have a bound, only the number of reads needs one. */
    if (output->paced && !(output->bounded && bytes.size >= PACE_LEAST_READ_BYTES))
        keep_pace(bytes.size);

    size_t sent = MIN(bytes.size, output->room);
    if (sent > 0)
        channel_queue(output->channel, output->type, output->stream, bytes.data, sent);
    output->room -= sent;
    if (sent < bytes.size)
        keep_tail(output, bytes.data + sent, bytes.size - sent);
}

void output_pipe_read_ring(struct output_pipe *output)
{
    ring_reader_drain(&output->ring, pass_on, output);
}

size_t output_pipe_read(struct output_pipe *output, size_t most)
{
    /* What enters the pipe from here on may be later than what enters the ring, so it must wait. */
    int waiting;
    if (output->ring.mapped && ioctl(output->fd, FIONREAD, &waiting) == 0 && waiting > 0)
        most = MIN(most, (size_t)waiting);
    output_pipe_read_ring(output);
    if (output->fd < 0)
        return 0;
    char bytes[FRAME_MAX_PAYLOAD];
    ssize_t got = read(output->fd, bytes, MIN(most, sizeof bytes));
    if (got == 0 || (got < 0 && errno != EAGAIN))
        close_at(&output->fd);
    if (got <= 0)
        return 0;
    ring_reader_count_piped(&output->ring, output->fd, (size_t)got);
    pass_on(output, (struct slice){bytes, (size_t)got});
    return (size_t)got;
}

/* The loop has a bound, since some process may still be writing. */
void output_pipe_drain(struct output_pipe *output)
{
    for (size_t total = 0, got; total < LARGEST_PIPE_BYTES && (got = output_pipe_read(output, SIZE_MAX)) > 0;)
        total += got;
}

void output_pipe_finish(struct output_pipe *output)
{
    output_pipe_drain(output);
    close_at(&output->fd);
    ring_reader_close(&output->ring);

    const struct output_span gap = {output->type, output->excess - output->tail_size};
    if (gap.size > 0)
        channel_queue(output->channel, FRAME_SKIPPED, output->stream, &gap, sizeof gap);
    if (output->tail_size > 0)
        channel_queue(output->channel, output->type, output->stream, output->tail, output->tail_size);
}
