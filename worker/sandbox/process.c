#include "worker/sandbox/process.h"

#include "common/alloc/alloc.h"
#include "worker/sandbox/process_state.h"
#include "worker/sandbox/program.h"

#include <sys/ttydefaults.h>

static const struct process_hooks no_hooks;

void process_detach(struct process *process)
{
    LIST_REMOVE(process, link);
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
        next = LIST_NEXT(process, link);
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
    process->watchdog = trigger_new(event_get_base(sandbox->prompt), on_watchdog, process);
    trigger_after(process->watchdog, AGENT_GRACE_MS);
    LIST_INSERT_HEAD(&sandbox->processes, process, link);
    sandbox_flush(sandbox);
    return process;
}

static void tell(struct process *process, enum frame_type type, const void *payload, size_t size)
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
    tell(process, FRAME_KILL, NULL, 0);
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
    /* Within a line, the first only hands over what has been typed. */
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
    tell(process, FRAME_OUTPUT_CREDIT, &span, sizeof span);
}

void process_resize(struct process *process, struct window_size size)
{
    tell(process, FRAME_WINDOW, &size, sizeof size);
}

void process_signal(struct process *process, int signal, enum signal_reach reach)
{
    const struct subprocess_signal order = {signal, reach};
    tell(process, FRAME_SIGNAL, &order, sizeof order);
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
    tell(process, FRAME_WATCH, &watch, sizeof watch);
}

void process_unwatch(struct process *process)
{
    if (!process->sandbox || process->watch == WATCH_NONE || process->watch == WATCH_CLOSING)
        return;
    process->watch = WATCH_CLOSING;
    input_release(&process->input);
    trigger_after(process->watchdog, AGENT_GRACE_MS);
    tell(process, FRAME_UNWATCH, NULL, 0);
}
