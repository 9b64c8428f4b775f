#include "worker/sandbox/request.h"

#include <signal.h>

enum {
    MAX_ERRNO = 4095,
};

/* Low enough that a session's sums cannot overflow. */
#define MAX_MEASURE (INT64_C(1) << 50)

static void append_string(struct buffer *strings, const char *text)
{
    buffer_append(strings, text ? text : "", text ? strlen(text) + 1 : 1);
}

void request_begin_task(struct sandbox *sandbox, struct request *request, const struct task_spec *task)
{
    struct task_start start = task->start;
    AUTO_BUFFER struct buffer strings = {0};
    append_string(&strings, task->cwd);
    append_string(&strings, task->code_name);
    for (start.argument_count = 0; task->arguments[start.argument_count]; start.argument_count++)
        append_string(&strings, task->arguments[start.argument_count]);
    buffer_append(&strings, task->environment.data, task->environment.size);

    if (++sandbox->last_stream == STREAM_SANDBOX)
        ++sandbox->last_stream;
    uint32_t stream = request->stream = sandbox->last_stream;
    struct channel *channel = &sandbox->channel;
    channel->outgoing.failed |= strings.failed;
    channel_queue(channel, FRAME_STRINGS, stream, strings.data, strings.size);
    if (task->code_name)
        channel_queue(channel, FRAME_CODE, stream, task->code.data, task->code.size);
    channel_queue(channel, FRAME_START, stream, &start, sizeof start);
    if (task->input.size > 0)
        channel_queue(channel, FRAME_INPUT, stream, task->input.data, task->input.size);
    channel_queue(channel, FRAME_INPUT_END, stream, NULL, 0);
    request_begin(sandbox, request, start.timeout_ms);
}

void request_free(struct request *request)
{
    if (request && request->kind->release)
        request->kind->release(request);
    free(request);
}

static bool within(int64_t value, int64_t least, int64_t most)
{
    return value >= least && value <= most;
}

bool request_read_end(const struct frame *frame, struct task_end *end)
{
    if (frame->type != FRAME_ENDED || !frame_unpack(frame, end, sizeof *end))
        return false;
    const struct task_usage *usage = &end->usage;
    const int64_t measures[] = {usage->wall_us,           usage->cpu_user_us, usage->cpu_system_us,
                                usage->memory_peak_bytes, usage->read_bytes,  usage->write_bytes};
    for (size_t i = 0; i < LENGTH_OF(measures); i++)
        if (!within(measures[i], CHANNEL_NO_VALUE, MAX_MEASURE))
            return false;
    return end->verdict < VERDICT_COUNT && within(end->error_number, 0, MAX_ERRNO) &&
           within(end->exit_code, -1, UINT8_MAX) && within(end->signal, 0, NSIG - 1) &&
           (end->exit_code == -1) == (end->signal != 0);
}
