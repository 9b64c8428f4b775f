/*
 * Output is fetched with process.read, which waits on the worker until there is some. Unlike events, that
 * loses nothing, and a slow reader here holds the program back. Input goes with one process.write at a time,
 * so what is typed or pasted meanwhile travels together.
 */
#include "client/cli/run/attachment.h"

#include "client/cli/command_line/job_fields.h"
#include "client/cli/request/piped_input.h"
#include "client/cli/terminal/interrupt.h"
#include "client/cli/terminal/message.h"
#include "client/cli/terminal/raw_mode.h"
#include "common/base/clock.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>

enum {
    READ_WAIT_MS = 10000,
    KEEPALIVE_MS = ATTACHED_MS / 4,
    TICK_MS = 500,
};

enum input_state {
    INPUT_OPEN,
    INPUT_SENDING,
    INPUT_TYPING_END, /* a terminal cannot be closed, so end-of-file is typed */
    INPUT_TYPED_END,
    INPUT_ENDED,
};

/* One output stream of the process, on its way to a descriptor whose reader may be slow. */
struct output_writer {
    const char *stream;
    int fd;
    int64_t offset; /* of the next byte to ask for */
    bool asking;
    double asked_ms;
    bool ended; /* the whole stream has arrived */
    struct buffer unwritten;
    size_t written; /* of `unwritten` */
};

struct process_attachment {
    struct cli_request *request;
    struct output_writer writers[2];
    size_t writer_count; /* a terminal has one stream */
    enum input_state input;
    int64_t offset_at_end; /* of the output, when the end of the input was last typed */
    double end_typed_ms;
    bool passed_on_interrupt;
    double unanswered_ms; /* the time spent waiting since the last result */
    int exit_code;
};

/* Writes what it can without waiting. It polls, since O_NONBLOCK would affect other processes. */
static int writer_flush(struct output_writer *writer, struct error *error)
{
    struct buffer *unwritten = &writer->unwritten;
    while (writer->written < unwritten->size) {
        if (poll(&(struct pollfd){.fd = writer->fd, .events = POLLOUT}, 1, 0) <= 0)
            return 0;
        ssize_t size = write(writer->fd, unwritten->data + writer->written,
                             MIN(unwritten->size - writer->written, PIPE_BUF));
        if (size < 0)
            return errno == EINTR || errno == EAGAIN
                       ? 0
                       : error_errno(error, "cannot write to %s", writer->stream);
        writer->written += (size_t)size;
    }
    buffer_resize(unwritten, 0);
    writer->written = 0;
    return 0;
}

static void attachment_release(struct process_attachment *attachment)
{
    for (size_t i = 0; i < LENGTH_OF(attachment->writers); i++)
        buffer_release(&attachment->writers[i].unwritten);
}

static json_t *new_job(const struct process_attachment *attachment, const char *op)
{
    return REQUEST_JOB(attachment->request, op, "tenant", "session", "process");
}

/* Sends a job whose result is ignored. */
static int send_control(struct process_attachment *attachment, const char *op, const char *field,
                        json_t *value, struct error *error)
{
    AUTO_JSON json_t *job = new_job(attachment, op);
    job_set(job, field, value);
    return request_submit(attachment->request, job, attachment, error);
}

static int ask_for_output(struct process_attachment *attachment, struct output_writer *writer,
                          struct error *error)
{
    bool has_room = writer->unwritten.size == 0 && !writer->ended;
    double now_ms = clock_monotonic_ms();
    if (writer->asking || (!has_room && (writer->ended || now_ms - writer->asked_ms < KEEPALIVE_MS)))
        return 0;
    AUTO_JSON json_t *job = new_job(attachment, "process.read");
    job_set(job, "stream", json_string(writer->stream));
    job_set(job, "offset", json_integer(writer->offset));
    job_set(job, "wait_ms", json_integer(has_room ? READ_WAIT_MS : 0));
    writer->asking = has_room;
    writer->asked_ms = now_ms;
    return request_submit(attachment->request, job, has_room ? (void *)writer : attachment, error);
}

static int write_input(struct process_attachment *attachment, struct slice bytes, bool more,
                       struct error *error)
{
    AUTO_JSON json_t *job = new_job(attachment, "process.write");
    job_set_bytes(job, "stdin", bytes);
    job_set(job, "close", json_boolean(!more));
    bool has_terminal = attachment->request->invocation->tty;
    attachment->input = more ? INPUT_SENDING : has_terminal ? INPUT_TYPING_END : INPUT_ENDED;
    attachment->offset_at_end = attachment->writers[0].offset;
    attachment->end_typed_ms = clock_monotonic_ms();
    return request_submit(attachment->request, job, &attachment->input, error);
}

static int send_input(struct process_attachment *attachment, struct error *error)
{
    AUTO_BUFFER struct buffer input = {0};
    bool more = piped_input_read_available(&attachment->request->invocation->settings, &input);
    return more && input.size == 0 ? 0 : write_input(attachment, buffer_slice(&input), more, error);
}

/*
 * A terminal loses a typed end-of-file when its program turns to raw mode, as every line editor does before
 * it prompts. So end-of-file is typed again after new output. The lost one arrives as a NUL, which Python
 * 3.13's editor keeps in its line, so Ctrl-U empties the line first.
 */
static int repeat_end_of_input(struct process_attachment *attachment, struct error *error)
{
    const struct output_writer *writer = &attachment->writers[0];
    if (attachment->input != INPUT_TYPED_END || writer->ended ||
        writer->offset == attachment->offset_at_end ||
        clock_monotonic_ms() - attachment->end_typed_ms < TICK_MS)
        return 0;
    return write_input(attachment, slice_of("\x15"), false, error);
}

static int take_output(struct process_attachment *attachment, struct output_writer *writer,
                       const sandq_result *answer, struct error *error)
{
    if (outcome_check(answer, error) < 0) {
        attachment->exit_code = outcome_exit_code(answer);
        return error_wrap(error, "the process is gone");
    }
    AUTO_JSON json_t *data = outcome_data(answer);
    if (!json_decode_member(data, "output_base64", &writer->unwritten))
        return error_set(error, EPROTO, "a read of the process was answered with no output");
    writer->asking = false;
    writer->offset = json_int64(json_member(data, "offset"), writer->offset);
    writer->ended = json_is_true(json_member(data, "eof"));
    if (writer->ended) {
        int64_t signal = json_int64(json_member(data, "signal"), 0);
        attachment->exit_code = (int)(signal > 0 ? EXIT_SIGNAL_BASE + signal
                                                 : json_int64(json_member(data, "exit_code"), EXIT_TROUBLE));
    }
    return 0;
}

static int take_write_result(struct process_attachment *attachment, const sandq_result *answer,
                             struct error *error)
{
    if (attachment->input == INPUT_TYPING_END)
        attachment->input = INPUT_TYPED_END;
    if (attachment->input != INPUT_SENDING)
        return 0;
    if (outcome_has_code(answer, "not_allowed")) {
        attachment->input = INPUT_ENDED; /* the program has ended */
        return 0;
    }
    if (outcome_check(answer, error) < 0)
        return error_wrap(error, "cannot pass stdin on");

    /* A write waits only briefly for the program to read, so an empty write continues the wait. */
    if (piped_input_is_backed_up(answer))
        return write_input(attachment, slice_of(""), true, error);
    attachment->input = INPUT_OPEN;
    return 0;
}

static int take_results(struct process_attachment *attachment, struct error *error)
{
    for (;;) {
        AUTO_ANSWER sandq_result *answer = NULL;
        int status = sandq_receive(attachment->request->client, 0, &answer);
        if (status <= 0)
            return connection_check(attachment->request->client, status, error);
        attachment->unanswered_ms = 0;
        const void *tag = sandq_result_user_data(answer);
        if (tag == &attachment->input && take_write_result(attachment, answer, error) < 0)
            return -error->number;
        for (size_t i = 0; i < attachment->writer_count; i++)
            if (tag == &attachment->writers[i] &&
                take_output(attachment, &attachment->writers[i], answer, error) < 0)
                return -error->number;
    }
}

/* Without a raw terminal, Ctrl-C signals this process, so the first one is passed to the program. */
static int pass_on_signals(struct process_attachment *attachment, struct error *error)
{
    if (interrupt_signal() == SIGINT && !TAKE_AND_LEAVE(attachment->passed_on_interrupt, true)) {
        interrupt_forget();
        return send_control(attachment, "process.signal", "signal", json_string("INT"), error);
    }
    if (interrupt_signal())
        return error_set(error, EINTR, "interrupted");
    return terminal_was_resized() ? send_control(attachment, "process.resize", "pty", terminal_size(), error)
                                  : 0;
}

/* Returns 1 once all of the output is written. */
static int serve_writers(struct process_attachment *attachment, struct error *error)
{
    bool done = true;
    for (struct output_writer *writer = attachment->writers;
         writer < attachment->writers + attachment->writer_count; writer++) {
        if (writer_flush(writer, error) < 0 || ask_for_output(attachment, writer, error) < 0)
            return -error->number;
        done &= writer->ended && writer->unwritten.size == 0;
    }
    return done;
}

/* The wait has a timeout, since a raw terminal has no Ctrl-C to escape from a cluster that is down. */
static int sleep_until_needed(struct process_attachment *attachment, struct error *error)
{
    const struct output_writer *writers = attachment->writers;
    struct pollfd fds[] = {
        {.fd = sandq_fd(attachment->request->client), .events = POLLIN},
        {.fd = attachment->input == INPUT_OPEN ? STDIN_FILENO : -1, .events = POLLIN},
        {.fd = writers[0].unwritten.size > 0 ? writers[0].fd : -1, .events = POLLOUT},
        {.fd = writers[1].unwritten.size > 0 ? writers[1].fd : -1, .events = POLLOUT},
    };
    double began_ms = clock_monotonic_ms();
    poll(fds, LENGTH_OF(fds), TICK_MS);
    /* A wait is longer than a tick only if this process was stopped. */
    double slept_ms = clock_monotonic_ms() - began_ms;
    if (writers[0].asking || writers[1].asking)
        attachment->unanswered_ms += MIN(slept_ms, TICK_MS);
    if (attachment->unanswered_ms > READ_WAIT_MS + ATTACHED_MS)
        return error_set(error, ETIMEDOUT, "the cluster has not answered for %d s",
                         (READ_WAIT_MS + ATTACHED_MS) / 1000);
    return 0;
}

static int relay(struct process_attachment *attachment, struct error *error)
{
    for (;;) {
        if (take_results(attachment, error) < 0 || pass_on_signals(attachment, error) < 0)
            return -error->number;
        int status = serve_writers(attachment, error);
        if (status != 0)
            return status;
        if ((attachment->input == INPUT_OPEN && send_input(attachment, error) < 0) ||
            repeat_end_of_input(attachment, error) < 0 || sleep_until_needed(attachment, error) < 0)
            return -error->number;
    }
}

int attachment_run(struct cli_request *request)
{
    const struct cli_invocation *invocation = request->invocation;
    CLEANUP(attachment_release)
    struct process_attachment attachment = {
        .request = request,
        .writers = {{.stream = "stdout", .fd = STDOUT_FILENO}, {.stream = "stderr", .fd = STDERR_FILENO}},
        .writer_count = invocation->tty ? 1 : 2,
        .input = invocation->stdin_mode == STDIN_ALWAYS ? INPUT_OPEN : INPUT_ENDED,
        .passed_on_interrupt =
            invocation->tty && invocation->stdin_mode == STDIN_ALWAYS && isatty(STDIN_FILENO),
    };
    if (attachment.passed_on_interrupt)
        raw_mode_enter();
    struct error error;
    int status = relay(&attachment, &error);
    raw_mode_leave();
    if (status >= 0)
        return attachment.exit_code;

    if (!interrupt_signal())
        say("%s", error.message);
    AUTO_JSON json_t *kill = new_job(&attachment, "process.signal");
    job_set(kill, "signal", json_string("KILL"));
    request_clean_up(request, kill);
    return attachment.exit_code != 0 ? attachment.exit_code : EXIT_TROUBLE;
}
