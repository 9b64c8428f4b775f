#include "worker/sandbox/request.h"

#include "common/alloc/alloc.h"

#include <signal.h>

enum {
    MAX_ERRNO = 4095,
    /* The proxy answers the agent's frames. So past this backlog, the worker stops reading the agent. */
    MAX_PROXY_BACKLOG = 1 << 20,
};

/* This bound keeps a session's sums from overflowing. */
#define MAX_MEASURE (INT64_C(1) << 50)

void sandbox_flush(struct sandbox *sandbox)
{
    if (sandbox->lost || sandbox->failure_reason)
        return;
    int result = channel_flush(&sandbox->channel);
    bool must_wait = result == 0 && sandbox->proxy && channel_backlog(&sandbox->channel) > MAX_PROXY_BACKLOG;
    if (must_wait && sandbox->ready)
        event_del(sandbox->readable);
    else
        event_add(sandbox->readable, NULL);

    /* If the agent has closed its end, the reader finds that out, after any reason that the agent sent. */
    if (result == 0 && channel_backlog(&sandbox->channel) > 0) {
        event_add(sandbox->writable, NULL);
    } else if (result < 0 && result != -EPIPE && result != -ECONNRESET) {
        sandbox->failure_reason = alloc_printf("cannot write to the sandbox: %s", strerror(-result));
        trigger_soon(sandbox->deferred);
    }
}

static void flush_for_proxy(void *sandbox)
{
    sandbox_flush(sandbox);
}

void sandbox_open_proxy(struct sandbox *sandbox)
{
    const struct proxy_setup setup = {sandbox->network, sandbox->grant, &sandbox->channel, flush_for_proxy,
                                      sandbox};
    if (!sandbox->proxy && !sandbox->lost)
        sandbox->proxy = sandbox->proxy_driver->start(&setup, sandbox->proxies_started++);
}

void sandbox_close_unused_proxy(struct sandbox *sandbox)
{
    bool serves_processes = sandbox->grant && !LIST_EMPTY(&sandbox->processes);
    if (sandbox->proxy && !serves_processes && !(sandbox->request && sandbox->request->uses_proxy))
        sandbox->proxy_driver->stop(TAKE_PTR(sandbox->proxy));
}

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
    return request->kind->receive && request->kind->receive(request, frame);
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
