#include "worker/sandbox/process.h"

#include "common/alloc/alloc.h"
#include "common/loop/loop.h"
#include "worker/sandbox/memory_watch.h"
#include "worker/sandbox/program.h"

#include <sys/ttydefaults.h>

enum watch_state {
    WATCH_NONE,
    WATCH_OPEN,
    WATCH_ALARMED,
    WATCH_CLOSING,
};

struct process {
    struct sandbox *sandbox; /* NULL once it has ended, or the sandbox has */
    LIST_ENTRY(process) entry;
    uint32_t stream;
    const struct process_hooks *hooks;
    void *context;
    struct trigger *watchdog; /* for an answer that the agent owes */

    bool started, released;
    bool has_terminal, line_is_open;
    enum watch_state watch;
    struct input_sender input, control;
};

static const struct process_hooks no_hooks;

/* Takes the process out of its sandbox, and frees it if it has been released. */
static void process_detach(struct process *process)
{
    LIST_REMOVE(process, entry);
    process->sandbox = NULL;
    trigger_destroy(TAKE_PTR(process->watchdog));
    input_release(&process->input);
    input_release(&process->control);
    if (process->released)
        free(process);
}

void processes_abandon(struct sandbox *sandbox)
{
    for (struct process *process = LIST_FIRST(&sandbox->processes), *next; process; process = next) {
        next = LIST_NEXT(process, entry);
        process_detach(process);
    }
}

static void on_watchdog(void *context)
{
    const struct process *process = context;
    sandbox_lose(process->sandbox, SANDBOX_DIED, "the sandbox's agent does not answer");
}

struct process *process_start(struct sandbox *sandbox, const struct process_spec *spec,
                              const struct process_hooks *hooks, void *context)
{
    struct process *process = NEW(struct process);
    *process =
        (struct process){.hooks = hooks, .context = context, .has_terminal = spec->terminal.columns > 0};
    if (sandbox->lost)
        return process;
    bool uses_proxy = sandbox->grant != NULL;
    if (uses_proxy)
        sandbox_open_proxy(sandbox);

    AUTO_BUFFER struct buffer environment = program_environment(sandbox, spec->env, uses_proxy);
    const struct subprocess_spec subprocess = {
        .start.kind = SUBPROCESS_PROGRAM,
        .start.flags =
            SUBPROCESS_IN_BACKGROUND | SUBPROCESS_IS_PACED | (spec->has_control ? SUBPROCESS_HAS_CONTROL : 0),
        .start.terminal = spec->terminal,
        .start.memory_bytes = sandbox->limits.of[LIMIT_MEMORY_MIB] << 20,
        .start.output_window = (int64_t)spec->output_window,
        .start.output_bytes = CHANNEL_NO_VALUE,
        .cwd = spec->cwd,
        .arguments = spec->argv,
        .environment = buffer_slice(&environment),
        .code_name = spec->code_name,
        .code = spec->code,
    };
    process->sandbox = sandbox;
    process->stream = sandbox_queue_subprocess(sandbox, &subprocess);
    process->input = input_of(&sandbox->channel, FRAME_INPUT, process->stream);
    process->control = input_of(&sandbox->channel, FRAME_CONTROL, process->stream);
    process->watchdog = trigger_new(sandbox->base, on_watchdog, process);
    trigger_after(process->watchdog, AGENT_GRACE_MS);
    LIST_INSERT_HEAD(&sandbox->processes, process, entry);
    sandbox_flush(sandbox);
    return process;
}

static void send_frame(struct process *process, enum frame_type type, const void *payload, size_t size)
{
    if (!process->sandbox)
        return;
    channel_queue(&process->sandbox->channel, type, process->stream, payload, size);
    sandbox_flush(process->sandbox);
}

void process_release(struct process *process)
{
    if (!process || !process->sandbox) {
        free(process);
        return;
    }
    process->released = true;
    process->hooks = &no_hooks;
    input_release(&process->input);
    input_release(&process->control);
    send_frame(process, FRAME_KILL, NULL, 0);
}

void process_write(struct process *process, struct slice bytes)
{
    if (!process->sandbox || bytes.size == 0)
        return;
    char last = bytes.data[bytes.size - 1];
    process->line_is_open = last != '\n' && last != '\r' && last != CEOF;
    input_add(&process->input, bytes);
    sandbox_flush(process->sandbox);
}

void process_write_file(struct process *process, const struct input_file *file)
{
    if (process->sandbox)
        input_add_file(&process->input, file);
}

size_t process_pending_input(const struct process *process)
{
    return input_queued(&process->input);
}

void process_close_input(struct process *process)
{
    /* In the middle of a line, the first EOF character only hands over what has been typed. */
    if (process->has_terminal)
        process_write(process, (struct slice){(const char[]){CEOF, CEOF}, process->line_is_open ? 2 : 1});
    if (!process->sandbox || process->has_terminal)
        return;
    input_close(&process->input);
    sandbox_flush(process->sandbox);
}

void process_write_control(struct process *process, struct slice bytes)
{
    if (!process->sandbox)
        return;
    input_add(&process->control, bytes);
    sandbox_flush(process->sandbox);
}

void process_allow_output(struct process *process, enum process_stream stream, size_t more)
{
    const struct output_span span = {stream == PROCESS_STDOUT ? FRAME_STDOUT : FRAME_STDERR, more};
    send_frame(process, FRAME_OUTPUT_CREDIT, &span, sizeof span);
}

void process_resize(struct process *process, struct window_size size)
{
    send_frame(process, FRAME_WINDOW, &size, sizeof size);
}

void process_signal(struct process *process, int signal, enum signal_reach reach)
{
    const struct subprocess_signal message = {signal, reach};
    send_frame(process, FRAME_SIGNAL, &message, sizeof message);
}

void process_watch(struct process *process, const struct limits *limits)
{
    if (!process->sandbox)
        return;
    const struct subprocess_limits watch = {limits->of[LIMIT_TIMEOUT_MS], limits->of[LIMIT_CPU_MS],
                                            process->sandbox->limits.of[LIMIT_MEMORY_MIB] << 20};
    process->watch = WATCH_OPEN;
    if (watch.timeout_ms != CHANNEL_NO_VALUE)
        trigger_after(process->watchdog, watch.timeout_ms + AGENT_GRACE_MS);
    memory_watch_wake(process->sandbox->runtime->memory_watch);
    send_frame(process, FRAME_WATCH, &watch, sizeof watch);
}

void process_unwatch(struct process *process)
{
    if (!process->sandbox || process->watch == WATCH_NONE || process->watch == WATCH_CLOSING)
        return;
    process->watch = WATCH_CLOSING;
    input_release(&process->input);
    trigger_after(process->watchdog, AGENT_GRACE_MS);
    send_frame(process, FRAME_UNWATCH, NULL, 0);
}

/* The frames from the agent. Each function calls its hook last, since a hook may free the process. */
static bool take_start(struct process *process, const struct frame *frame)
{
    int32_t pid;
    if (process->started || !frame_unpack(frame, &pid, sizeof pid))
        return false;
    process->started = true;
    if (process->watch == WATCH_NONE)
        trigger_cancel(process->watchdog);
    if (process->hooks->started)
        process->hooks->started(process->context, pid);
    return true;
}

static bool take_output(struct process *process, enum process_stream stream, const struct frame *frame)
{
    if (!process->started)
        return false;
    if (process->hooks->output)
        process->hooks->output(process->context, stream, frame->payload);
    return true;
}

static bool take_input_credit(struct process *process, const struct frame *frame)
{
    if (!input_take_credit(&process->input, frame))
        return false;
    if (process->hooks->input_taken)
        process->hooks->input_taken(process->context);
    return true;
}

static bool take_alarm(struct process *process, const struct frame *frame)
{
    uint32_t end_reason;
    if (!frame_unpack(frame, &end_reason, sizeof end_reason) ||
        (end_reason != END_TIMEOUT && end_reason != END_CPU_TIME))
        return false;
    /* The alarm may have crossed UNWATCH. */
    if (process->watch != WATCH_OPEN)
        return process->watch == WATCH_CLOSING;
    process->watch = WATCH_ALARMED;
    if (process->hooks->alarm)
        process->hooks->alarm(process->context, program_limit_of(end_reason));
    return true;
}

static bool take_measure(struct process *process, const struct frame *frame)
{
    struct subprocess_usage measured;
    if (process->watch != WATCH_CLOSING || !frame_unpack(frame, &measured, sizeof measured) ||
        !request_usage_is_sane(&measured))
        return false;
    process->watch = WATCH_NONE;
    trigger_cancel(process->watchdog);
    const struct usage usage = program_usage(&measured);
    if (process->hooks->measured)
        process->hooks->measured(process->context, &usage, (unsigned)measured.reached_limits);
    return true;
}

static bool take_end(struct process *process, const struct frame *frame)
{
    struct sandbox *sandbox = process->sandbox;
    struct subprocess_end subprocess;
    struct program_end end = {0};
    struct error failure;
    if (!request_read_end(frame, &subprocess))
        return false;
    if (!program_take_end(sandbox, &end, &subprocess, &failure)) {
        sandbox_lose(sandbox, SANDBOX_DIED, failure.message);
        return true;
    }
    if (process->started == (end.bad_cwd || end.no_room))
        return false;

    const struct process_hooks *hooks = process->hooks;
    void *context = process->context;
    process_detach(process);
    sandbox_close_unused_proxy(sandbox);
    if (hooks->ended)
        hooks->ended(context, &end);
    return true;
}

bool processes_take_frame(struct sandbox *sandbox, const struct frame *frame)
{
    struct process *process = LIST_FIRST(&sandbox->processes);
    while (process && process->stream != frame->stream)
        process = LIST_NEXT(process, entry);
    if (!process)
        return false;
    switch (frame->type) {
    case FRAME_STARTED:
        return take_start(process, frame);
    case FRAME_STDOUT:
        return take_output(process, PROCESS_STDOUT, frame);
    case FRAME_STDERR:
        return take_output(process, PROCESS_STDERR, frame);
    case FRAME_CONTROL:
        return take_output(process, PROCESS_CONTROL, frame);
    case FRAME_INPUT_CREDIT:
        return take_input_credit(process, frame);
    case FRAME_CONTROL_CREDIT:
        return input_take_credit(&process->control, frame);
    case FRAME_ALARM:
        return take_alarm(process, frame);
    case FRAME_MEASURED:
        return take_measure(process, frame);
    default:
        return take_end(process, frame);
    }
}
