/* What the agent says of background processes. A hook comes last in each function, since it may free the
 * process. */
#include "worker/sandbox/process_state.h"
#include "worker/sandbox/program.h"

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
    /* It may have crossed the watch's end. */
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
    if (!program_take_end(&end, &subprocess, &failure)) {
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
        process = LIST_NEXT(process, link);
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
