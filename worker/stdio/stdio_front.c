/*
 * The standard streams may be shared with a shell, so their blocking mode is left alone. They are read or
 * written once each time they are ready, and in amounts that cannot block. epoll refuses regular files, which
 * are always ready, so a timer stands in for it there.
 */
#include "worker/stdio/stdio_front.h"

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/loop/loop.h"
#include "worker/executor/events.h"
#include "worker/stdio/schedule.h"

#include <event2/buffer.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/stat.h>

enum {
    WINDOW_JOBS = 1024,
    WINDOW_BYTES = 32 << 20,
    MAX_UNWRITTEN_BYTES = 8 << 20,
    READ_BYTES = 65536,
};

struct stdio_front {
    struct event_base *base;
    const struct settings *settings;
    struct schedule *schedule;

    struct event *readable, *writable, *reader_gone;
    struct buffer input; /* read, and not yet taken as jobs */
    size_t searched;     /* of `input`, known to hold no newline */
    bool skipping;       /* the rest of a line that was too long */
    bool input_ended;
    int64_t line_index;
    struct trigger *advance;

    struct evbuffer *output;
    size_t unfinished_jobs, unfinished_bytes;
    int signals_seen;
    int failure;
    struct error *error;
};

static bool can_poll(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || isatty(fd));
}

static struct event *event_for(struct stdio_front *front, int fd, short what, event_callback_fn callback)
{
    bool polled = can_poll(fd);
    return alloc_checked(
        event_new(front->base, polled ? fd : -1, (short)(polled ? what : 0), callback, front));
}

static void await(struct event *event)
{
    event_add(event, event_get_fd(event) < 0 ? &(struct timeval){0} : NULL);
}

static void fail(struct stdio_front *front, const char *what)
{
    front->failure = error_errno(front->error, "%s", what);
    event_base_loopbreak(front->base);
}

static void write_result(struct stdio_front *front, const struct job *job, const struct result *result)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error error;
    size_t room = result_room((size_t)front->settings->max_record_bytes);
    bool rendered = result_render(job, result, room, &text, &error) == 0;
    alloc_require(rendered && evbuffer_add(front->output, text.data, text.size) == 0 &&
                  evbuffer_add(front->output, "\n", 1) == 0);
    await(front->writable);
}

static void on_answer(void *context, const struct job *job, const struct result *result, size_t weight)
{
    struct stdio_front *front = context;
    write_result(front, job, result);
    front->unfinished_jobs--;
    front->unfinished_bytes -= weight;
    trigger_soon(front->advance);
}

static bool has_room_for_events(void *context)
{
    const struct stdio_front *front = context;
    return evbuffer_get_length(front->output) < MAX_UNWRITTEN_BYTES / 8;
}

static void write_event(void *context, const struct event_record *record)
{
    struct stdio_front *front = context;
    alloc_require(evbuffer_add(front->output, record->value.data, record->value.size) == 0 &&
                  evbuffer_add(front->output, "\n", 1) == 0);
    await(front->writable);
}

static void take_job(struct stdio_front *front, struct slice line)
{
    struct source source = {.topic = "stdio", .offset = front->line_index++, .timestamp = clock_wall_ms()};
    AUTO_JOB struct job job;
    AUTO_RESULT struct result refusal = {0};
    if (!job_parse(line, &source, (size_t)front->settings->max_record_bytes, &job, &refusal.problem)) {
        write_result(front, &job, &refusal);
        return;
    }
    front->unfinished_jobs++;
    front->unfinished_bytes += line.size;
    schedule_add(front->schedule, &job, line.size);
}

static bool has_room(const struct stdio_front *front)
{
    return front->unfinished_jobs < WINDOW_JOBS && front->unfinished_bytes < WINDOW_BYTES &&
           evbuffer_get_length(front->output) < MAX_UNWRITTEN_BYTES;
}

/* Returns whether it stopped for want of input. */
static bool take_lines(struct stdio_front *front)
{
    struct slice left = buffer_slice(&front->input);
    while (has_room(front)) {
        const char *newline = memchr(left.data + front->searched, '\n', left.size - front->searched);
        bool too_long = left.size > (size_t)front->settings->max_record_bytes;
        if (!newline && (left.size == 0 || !(too_long || front->input_ended))) {
            front->searched = left.size;
            break;
        }
        struct slice line = {left.data, newline ? (size_t)(newline - left.data) : left.size};
        if (!front->skipping)
            take_job(front, line);
        front->skipping = !newline;
        front->searched = 0;
        size_t taken = line.size + (newline != NULL);
        left = (struct slice){left.data + taken, left.size - taken};
    }
    buffer_drop_front(&front->input, front->input.size - left.size);
    return has_room(front);
}

static void advance(void *context)
{
    struct stdio_front *front = context;
    if (take_lines(front) && !front->input_ended)
        await(front->readable);
    if (front->input_ended && front->input.size == 0 && front->unfinished_jobs == 0 &&
        evbuffer_get_length(front->output) == 0)
        event_base_loopbreak(front->base);
}

static void on_readable(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct stdio_front *front = context;
    ssize_t got = read(STDIN_FILENO, alloc_checked(buffer_reserve(&front->input, READ_BYTES)), READ_BYTES);
    if (got < 0 && errno != EINTR && errno != EAGAIN) {
        fail(front, "cannot read jobs");
        return;
    }
    buffer_resize(&front->input, front->input.size + (size_t)MAX(got, 0));
    front->input_ended = got == 0;
    advance(front);
}

static void on_writable(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct stdio_front *front = context;
    struct pollfd ready = {.fd = STDOUT_FILENO, .events = POLLOUT};
    do {
        if (evbuffer_write_atmost(front->output, STDOUT_FILENO, PIPE_BUF) < 0 && errno != EINTR &&
            errno != EAGAIN) {
            fail(front, "cannot write results");
            return;
        }
    } while (evbuffer_get_length(front->output) > 0 && poll(&ready, 1, 0) == 1);
    if (evbuffer_get_length(front->output) > 0)
        await(front->writable);
    advance(front);
}

static void on_reader_gone(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct stdio_front *front = context;
    struct pollfd state = {.fd = STDOUT_FILENO};
    if (poll(&state, 1, 0) == 1 && (state.revents & (POLLERR | POLLHUP))) {
        errno = EPIPE;
        fail(front, "cannot write results");
    }
}

/* The first signal lets running jobs finish; the second does not. */
static void on_signal(void *context)
{
    struct stdio_front *front = context;
    event_del(front->readable);
    front->input_ended = true;
    front->searched = 0;
    buffer_release(&front->input);
    schedule_cancel(front->schedule, ++front->signals_seen > 1);
    advance(front);
}

int stdio_front_run(struct event_base *base, const struct settings *settings, struct executor *executor,
                    struct error *error)
{
    /* A daemon can wait for its runtime; someone at a terminal should hear of it. */
    if (executor_check_health(executor, error) < 0)
        return -error->number;

    struct stdio_front front = {.base = base, .settings = settings, .error = error};
    front.schedule = schedule_new(base, settings, executor, on_answer, &front);
    front.output = alloc_checked(evbuffer_new());
    front.advance = trigger_new(base, advance, &front);
    front.readable = event_for(&front, STDIN_FILENO, EV_READ, on_readable);
    front.writable = event_for(&front, STDOUT_FILENO, EV_WRITE, on_writable);
    /* A pipe whose reader has gone polls as an error, which libevent reports as readable. */
    front.reader_gone = event_for(&front, STDOUT_FILENO, EV_READ, on_reader_gone);
    struct trigger *terminated = trigger_new_signal(base, SIGTERM, on_signal, &front);
    struct trigger *interrupted = trigger_new_signal(base, SIGINT, on_signal, &front);

    events_set_sink(executor, &(struct event_sink){has_room_for_events, write_event, !settings->events}, &front);
    await(front.reader_gone);
    await(front.readable);
    event_base_dispatch(base);

    events_set_sink(executor, NULL, NULL);
    trigger_destroy(interrupted);
    trigger_destroy(terminated);
    event_free(front.reader_gone);
    event_free(front.writable);
    event_free(front.readable);
    trigger_destroy(front.advance);
    evbuffer_free(front.output);
    buffer_release(&front.input);
    schedule_destroy(front.schedule);
    return front.failure;
}
