/*
 * Output is fetched with process.read, which waits on the worker until there is some. Unlike events, that
 * loses nothing, and a slow reader here holds the program back. Input goes with one process.write at a time,
 * so what is typed or pasted meanwhile travels together.
 */
#include "client/cli/attachment.h"

#include "client/cli/console.h"
#include "client/cli/exit_code.h"
#include "client/cli/interrupt.h"
#include "client/cli/job_fields.h"
#include "client/cli/outcome.h"
#include "client/cli/outlet.h"
#include "client/cli/piped_input.h"
#include "client/cli/terminal.h"
#include "common/alloc/alloc.h"
#include "common/base/clock.h"

#include <poll.h>
#include <signal.h>
#include <sys/param.h>

enum {
    READ_WAIT_MS = 10000,
    SIGN_OF_LIFE_MS = ATTACHED_MS / 4,
    MAX_UNREAD_BYTES = 1 << 20,
    TICK_MS = 500,
};

enum input_state {
    INPUT_OPEN,
    INPUT_SENDING,
    INPUT_TYPING_END, /* these two only with a terminal, which is never closed */
    INPUT_TYPED_END,
    INPUT_ENDED,
};

struct attachment {
    struct request *request;
    struct outlet outlets[2];
    size_t outlet_count; /* a terminal has one stream */
    enum input_state input;
    int64_t offset_at_end; /* of the output, when the end of the input was last typed */
    double end_typed_ms;
    bool passed_on_interrupt;
    double unanswered_ms; /* how long this has waited without any result */
    int exit_code;
};

static void attachment_release(struct attachment *attachment)
{
    for (size_t i = 0; i < LENGTH_OF(attachment->outlets); i++)
        buffer_release(&attachment->outlets[i].unwritten);
}

static json_t *new_job(const struct attachment *attachment, const char *op)
{
    return request_new_job(attachment->request, op, (const char *[]){"tenant", "session", "process", NULL});
}

/* Nothing is done with its result. */
static int tell(struct attachment *attachment, const char *op, const char *field, json_t *value,
                struct error *error)
{
    AUTO_JSON json_t *job = new_job(attachment, op);
    job_set(job, field, value);
    return request_submit(attachment->request, job, attachment, error);
}

static int ask_for_output(struct attachment *attachment, struct outlet *outlet, struct error *error)
{
    bool has_room = outlet->unwritten.size == 0 && !outlet->ended;
    double now_ms = clock_monotonic_ms();
    if (outlet->asking || (!has_room && (outlet->ended || now_ms - outlet->asked_ms < SIGN_OF_LIFE_MS)))
        return 0;
    AUTO_JSON json_t *job = new_job(attachment, "process.read");
    job_set(job, "stream", json_string(outlet->stream));
    job_set(job, "offset", json_integer(outlet->offset));
    job_set(job, "wait_ms", json_integer(has_room ? READ_WAIT_MS : 0));
    outlet->asking = has_room;
    outlet->asked_ms = now_ms;
    return request_submit(attachment->request, job, has_room ? (void *)outlet : attachment, error);
}

static int write_input(struct attachment *attachment, struct slice bytes, bool more, struct error *error)
{
    AUTO_JSON json_t *job = new_job(attachment, "process.write");
    job_set_bytes(job, "stdin", bytes);
    job_set(job, "close", json_boolean(!more));
    bool has_terminal = attachment->request->invocation->tty;
    attachment->input = more ? INPUT_SENDING : has_terminal ? INPUT_TYPING_END : INPUT_ENDED;
    attachment->offset_at_end = attachment->outlets[0].offset;
    attachment->end_typed_ms = clock_monotonic_ms();
    return request_submit(attachment->request, job, &attachment->input, error);
}

static int send_input(struct attachment *attachment, struct error *error)
{
    AUTO_BUFFER struct buffer input = {0};
    bool more = piped_input_read_available(&attachment->request->invocation->settings, &input);
    return more && input.size == 0 ? 0 : write_input(attachment, buffer_slice(&input), more, error);
}

/*
 * A terminal loses a typed end of file when its program turns to raw mode, as every line editor does before
 * it prompts. So new output is answered with another. The lost one arrives as a NUL, which Python 3.13's
 * editor keeps in its line, so Ctrl-U empties that first.
 */
static int repeat_end_of_input(struct attachment *attachment, struct error *error)
{
    const struct outlet *outlet = &attachment->outlets[0];
    if (attachment->input != INPUT_TYPED_END || outlet->ended ||
        outlet->offset == attachment->offset_at_end ||
        clock_monotonic_ms() - attachment->end_typed_ms < TICK_MS)
        return 0;
    return write_input(attachment, slice_of("\x15"), false, error);
}

static int take_output(struct attachment *attachment, struct outlet *outlet, const sandq_result *answer,
                       struct error *error)
{
    if (outcome_check(answer, error) < 0) {
        attachment->exit_code = outcome_exit_code(answer);
        return error_wrap(error, "the process is gone");
    }
    AUTO_JSON json_t *result = json_text_parse(slice_of(sandq_result_json(answer, NULL)), error);
    const json_t *data = json_member(result, "data");
    if (outlet_take(outlet, data, error) < 0)
        return -error->number;
    if (outlet->ended) {
        int64_t signal = json_int64(json_member(data, "signal"), 0);
        attachment->exit_code = (int)(signal > 0 ? EXIT_SIGNAL_BASE + signal
                                                 : json_int64(json_member(data, "exit_code"), EXIT_TROUBLE));
    }
    return 0;
}

static int take_write_result(struct attachment *attachment, const sandq_result *answer, struct error *error)
{
    if (attachment->input == INPUT_TYPING_END)
        attachment->input = INPUT_TYPED_END;
    if (attachment->input != INPUT_SENDING)
        return 0;
    if (slice_is(slice_of(sandq_result_error_code(answer)), "not_allowed")) {
        attachment->input = INPUT_ENDED; /* the program has ended */
        return 0;
    }
    if (outcome_check(answer, error) < 0)
        return error_wrap(error, "cannot pass stdin on");

    /* A write waits only so long for the program to read. An empty one waits on. */
    AUTO_JSON json_t *result = json_text_parse(slice_of(sandq_result_json(answer, NULL)), error);
    if (json_int64(json_member(json_member(result, "data"), "pending_bytes"), 0) > MAX_UNREAD_BYTES)
        return write_input(attachment, slice_of(""), true, error);
    attachment->input = INPUT_OPEN;
    return 0;
}

static int take_results(struct attachment *attachment, struct error *error)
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
        for (size_t i = 0; i < attachment->outlet_count; i++)
            if (tag == &attachment->outlets[i] &&
                take_output(attachment, &attachment->outlets[i], answer, error) < 0)
                return -error->number;
    }
}

/* Where the keyboard is not the program's, the first Ctrl-C is still meant for it. */
static int pass_on_signals(struct attachment *attachment, struct error *error)
{
    if (interrupt_signal() == SIGINT && !TAKE_AND_LEAVE(attachment->passed_on_interrupt, true)) {
        interrupt_forget();
        return tell(attachment, "process.signal", "signal", json_string("INT"), error);
    }
    if (interrupt_signal())
        return error_set(error, EINTR, "interrupted");
    return console_was_resized() ? tell(attachment, "process.resize", "pty", console_size(), error) : 0;
}

/* Returns 1 once all of the output is written. */
static int serve_outlets(struct attachment *attachment, struct error *error)
{
    bool done = true;
    for (struct outlet *outlet = attachment->outlets; outlet < attachment->outlets + attachment->outlet_count;
         outlet++) {
        if (outlet_flush(outlet, error) < 0 || ask_for_output(attachment, outlet, error) < 0)
            return -error->number;
        done &= outlet->ended && outlet->unwritten.size == 0;
    }
    return done;
}

/* With a raw terminal there is no Ctrl-C to get out of a wait for a cluster that has stopped. */
static int sleep_until_needed(struct attachment *attachment, struct error *error)
{
    const struct outlet *outlets = attachment->outlets;
    struct pollfd sides[] = {
        {.fd = sandq_fd(attachment->request->client), .events = POLLIN},
        {.fd = attachment->input == INPUT_OPEN ? STDIN_FILENO : -1, .events = POLLIN},
        {.fd = outlets[0].unwritten.size > 0 ? outlets[0].fd : -1, .events = POLLOUT},
        {.fd = outlets[1].unwritten.size > 0 ? outlets[1].fd : -1, .events = POLLOUT},
    };
    double began_ms = clock_monotonic_ms();
    poll(sides, LENGTH_OF(sides), TICK_MS);
    double slept_ms =
        clock_monotonic_ms() - began_ms; /* longer than a tick only if the process was stopped */
    if (outlets[0].asking || outlets[1].asking)
        attachment->unanswered_ms += MIN(slept_ms, TICK_MS);
    if (attachment->unanswered_ms > READ_WAIT_MS + ATTACHED_MS)
        return error_set(error, ETIMEDOUT, "the cluster has not answered for %d s",
                         (READ_WAIT_MS + ATTACHED_MS) / 1000);
    return 0;
}

static int relay(struct attachment *attachment, struct error *error)
{
    for (;;) {
        if (take_results(attachment, error) < 0 || pass_on_signals(attachment, error) < 0)
            return -error->number;
        int status = serve_outlets(attachment, error);
        if (status != 0)
            return status;
        if ((attachment->input == INPUT_OPEN && send_input(attachment, error) < 0) ||
            repeat_end_of_input(attachment, error) < 0 || sleep_until_needed(attachment, error) < 0)
            return -error->number;
    }
}

int attachment_run(struct request *request)
{
    const struct invocation *invocation = request->invocation;
    CLEANUP(attachment_release)
    struct attachment attachment = {
        .request = request,
        .outlets = {{"stdout", STDOUT_FILENO}, {"stderr", STDERR_FILENO}},
        .outlet_count = invocation->tty ? 1 : 2,
        .input = invocation->stdin_mode == STDIN_ALWAYS ? INPUT_OPEN : INPUT_ENDED,
        .passed_on_interrupt =
            invocation->tty && invocation->stdin_mode == STDIN_ALWAYS && isatty(STDIN_FILENO),
    };
    if (attachment.passed_on_interrupt)
        console_make_raw();
    struct error error;
    int status = relay(&attachment, &error);
    console_restore();
    if (status >= 0)
        return attachment.exit_code;

    if (!interrupt_signal())
        say("%s", error.message);
    AUTO_JSON json_t *kill = new_job(&attachment, "process.signal");
    job_set(kill, "signal", json_string("KILL"));
    request_tidy(request, kill);
    return attachment.exit_code != 0 ? attachment.exit_code : EXIT_TROUBLE;
}
