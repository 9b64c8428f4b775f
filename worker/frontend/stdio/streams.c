/* epoll refuses regular files. They are always ready, so a timer of zero stands in for them. */
#include "worker/frontend/stdio/streams.h"

#include "common/alloc/alloc.h"

#include <event2/buffer.h>
#include <limits.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/stat.h>

enum {
    READ_BYTES = 65536,
};

static bool can_poll(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || isatty(fd));
}

static struct event *event_for(struct streams *streams, int fd, short what, event_callback_fn callback)
{
    bool polled = can_poll(fd);
    return alloc_checked(
        event_new(streams->base, polled ? fd : -1, (short)(polled ? what : 0), callback, streams));
}

static void await(struct event *event)
{
    event_add(event, event_get_fd(event) < 0 ? &(struct timeval){0} : NULL);
}

static void fail(struct streams *streams, const char *what)
{
    streams->failure = error_errno(streams->error, "%s", what);
    event_base_loopbreak(streams->base);
}

static void on_readable(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct streams *streams = context;
    buffer_drop_front(&streams->input, TAKE_AND_LEAVE(streams->taken, 0));
    ssize_t got = read(STDIN_FILENO, alloc_checked(buffer_reserve(&streams->input, READ_BYTES)), READ_BYTES);
    if (got < 0 && errno != EINTR && errno != EAGAIN) {
        fail(streams, "cannot read jobs");
        return;
    }
    buffer_resize(&streams->input, streams->input.size + (size_t)MAX(got, 0));
    streams->input_ended = got == 0;
    streams->changed(streams->context);
}

struct slice streams_read_line(struct streams *streams, size_t most)
{
    for (;;) {
        struct slice left = buffer_slice(&streams->input);
        left = slice_skip(left, streams->taken);
        const char *newline = memchr(left.data + streams->searched, '\n', left.size - streams->searched);
        if (!newline && (left.size == 0 || !(left.size > most || streams->input_ended))) {
            streams->searched = left.size;
            if (!streams->input_ended)
                await(streams->readable);
            return (struct slice){0};
        }
        struct slice line = {left.data, newline ? (size_t)(newline - left.data) : left.size};
        streams->taken += line.size + (newline != NULL);
        streams->searched = 0;
        if (!TAKE_AND_LEAVE(streams->skipping, !newline))
            return line;
    }
}

void streams_stop_reading(struct streams *streams)
{
    event_del(streams->readable);
    streams->input_ended = true;
    streams->taken = streams->searched = 0;
    buffer_release(&streams->input);
}

bool streams_are_drained(const struct streams *streams)
{
    return streams->input_ended && streams->taken == streams->input.size &&
           streams->written == streams->queued;
}

static void on_writable(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct streams *streams = context;
    struct pollfd ready = {.fd = STDOUT_FILENO, .events = POLLOUT};
    do {
        int written = evbuffer_write_atmost(streams->output, STDOUT_FILENO, PIPE_BUF);
        if (written < 0 && errno != EINTR && errno != EAGAIN) {
            fail(streams, "cannot write results");
            return;
        }
        streams->written += (uint64_t)MAX(written, 0);
    } while (streams->written < streams->queued && poll(&ready, 1, 0) == 1);
    if (streams->written < streams->queued)
        await(streams->writable);
    streams->changed(streams->context);
}

void streams_write_line(struct streams *streams, struct slice line)
{
    alloc_require(evbuffer_add(streams->output, line.data, line.size) == 0 &&
                  evbuffer_add(streams->output, "\n", 1) == 0);
    streams->queued += line.size + 1;
    await(streams->writable);
}

static void on_reader_gone(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct pollfd state = {.fd = STDOUT_FILENO};
    if (poll(&state, 1, 0) == 1 && (state.revents & (POLLERR | POLLHUP))) {
        errno = EPIPE;
        fail(context, "cannot write results");
    }
}

void streams_open(struct streams *streams, struct event_base *base, loop_fn *changed, void *context,
                  struct error *error)
{
    *streams = (struct streams){.base = base, .changed = changed, .context = context, .error = error};
    streams->output = alloc_checked(evbuffer_new());
    streams->readable = event_for(streams, STDIN_FILENO, EV_READ, on_readable);
    streams->writable = event_for(streams, STDOUT_FILENO, EV_WRITE, on_writable);
    /* A pipe whose reader has gone polls as an error, which libevent reports as readable. */
    streams->reader_gone = event_for(streams, STDOUT_FILENO, EV_READ, on_reader_gone);
    await(streams->reader_gone);
    await(streams->readable);
}

void streams_close(struct streams *streams)
{
    event_free(streams->reader_gone);
    event_free(streams->writable);
    event_free(streams->readable);
    evbuffer_free(streams->output);
    buffer_release(&streams->input);
}
