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

uint32_t sandbox_queue_subprocess(struct sandbox *sandbox, const struct subprocess_spec *subprocess)
{
    struct subprocess_start start = subprocess->start;
    start.pids = sandbox->limits.of[LIMIT_PIDS];
    AUTO_BUFFER struct buffer strings = {0};
    append_string(&strings, subprocess->cwd);
    append_string(&strings, subprocess->code_name);
    for (start.argument_count = 0; subprocess->arguments[start.argument_count]; start.argument_count++)
        append_string(&strings, subprocess->arguments[start.argument_count]);
    buffer_append(&strings, subprocess->environment.data, subprocess->environment.size);

    if (++sandbox->last_stream == STREAM_SANDBOX)
        ++sandbox->last_stream;
    uint32_t stream = sandbox->last_stream;
    struct channel *channel = &sandbox->channel;
    channel->outgoing.failed |= strings.failed;
    channel_queue(channel, FRAME_STRINGS, stream, strings.data, strings.size);
    if (subprocess->code_name)
        channel_queue(channel, FRAME_CODE, stream, subprocess->code.data, subprocess->code.size);
    channel_queue(channel, FRAME_START, stream, &start, sizeof start);
    return stream;
}

void request_begin_subprocess(struct sandbox *sandbox, struct request *request,
                              const struct subprocess_spec *subprocess)
{
    request->stream = sandbox_queue_subprocess(sandbox, subprocess);
    request->input = input_of(&sandbox->channel, FRAME_INPUT, request->stream);
    request->input.is_paused = subprocess->pauses_input;
    input_add(&request->input, subprocess->input);
    if (subprocess->input_file)
        input_add_file(&request->input, subprocess->input_file);
    input_close(&request->input);
    int64_t timeout_ms = subprocess->start.timeout_ms;
    request_begin(sandbox, request,
                  timeout_ms == CHANNEL_NO_VALUE ? timeout_ms : timeout_ms + subprocess->loading_ms);
}

bool request_receive(struct request *request, const struct frame *frame)
{
    if (frame->type == FRAME_INPUT_CREDIT)
        return input_take_credit(&request->input, frame);
    return request->kind->receive && request->kind->receive(request, frame);
}

void request_free(struct request *request)
{
    if (!request)
        return;
    if (request->kind->release)
        request->kind->release(request);
    input_release(&request->input);
    free(request);
}

static bool within(int64_t value, int64_t least, int64_t most)
{
    return value >= least && value <= most;
}

bool request_usage_is_sane(const struct subprocess_usage *usage)
{
    const int64_t measures[] = {usage->wall_us,           usage->cpu_user_us, usage->cpu_system_us,
                                usage->memory_peak_bytes, usage->read_bytes,  usage->write_bytes};
    for (size_t i = 0; i < LENGTH_OF(measures); i++)
        if (!within(measures[i], CHANNEL_NO_VALUE, MAX_MEASURE))
            return false;
    return true;
}

bool request_read_end(const struct frame *frame, struct subprocess_end *end)
{
    if (frame->type != FRAME_ENDED || !frame_unpack(frame, end, sizeof *end))
        return false;
    return request_usage_is_sane(&end->usage) && end->end_reason < END_REASON_COUNT &&
           within(end->error_number, 0, MAX_ERRNO) && within(end->exit_code, -1, UINT8_MAX) &&
           within(end->signal, 0, NSIG - 1) && (end->exit_code == -1) == (end->signal != 0);
}
