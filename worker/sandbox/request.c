#include "worker/sandbox/request.h"

#include <signal.h>

enum {
    MAX_ERRNO = 4095,
};

void request_begin_subprocess(struct sandbox *sandbox, struct sandbox_request *request,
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

void request_begin(struct sandbox *sandbox, struct sandbox_request *request, int64_t expected_ms)
{
    request->sandbox = sandbox;
    sandbox->request = request;
    if (sandbox->lost)
        return;
    if (expected_ms != CHANNEL_NO_VALUE) {
        int64_t start_ms = sandbox->container && !sandbox->ready ? sandbox->container->start_ms : 0;
        trigger_after(sandbox->watchdog, start_ms + expected_ms + AGENT_GRACE_MS);
    }
    if (sandbox->ready && request->kind->proceed)
        trigger_soon(sandbox->deferred);
    sandbox_flush(sandbox);
}

void request_send(struct sandbox_request *request, enum frame_type type, const void *payload, size_t size)
{
    channel_queue(&request->sandbox->channel, type, request->stream, payload, size);
    sandbox_flush(request->sandbox);
}

void request_end(struct sandbox_request *request)
{
    request->sandbox->request = NULL;
    trigger_cancel(request->sandbox->watchdog);
    if (request->sandbox->proxy)
        request->sandbox->proxy_driver->end_override(request->sandbox->proxy);
    sandbox_close_unused_proxy(request->sandbox);
}

bool request_receive(struct sandbox_request *request, const struct frame *frame)
{
    if (frame->type == FRAME_INPUT_CREDIT)
        return input_take_credit(&request->input, frame);
    return request->kind->receive(request, frame);
}

void request_free(struct sandbox_request *request)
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
