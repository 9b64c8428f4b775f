/* The agent is as untrusted as the job beside it, so an invalid frame loses the sandbox. */
#include "worker/sandbox/sandbox.h"

#include "common/alloc/alloc.h"
#include "worker/sandbox/memory_watch.h"
#include "worker/sandbox/ports.h"
#include "worker/sandbox/process.h"
#include "worker/sandbox/request.h"
#include "worker/sandbox/usage.h"

enum {
    MAX_REASON_BYTES = 400,
    /* The proxy answers the agent's frames. So past this backlog, the worker stops reading the agent. */
    MAX_PROXY_BACKLOG = 1 << 20,
};

static void retain(struct sandbox *sandbox)
{
    sandbox->callers++;
}

/* A callback may have destroyed the sandbox, which its last user then frees. */
static void release_retained(struct sandbox *sandbox)
{
    if (--sandbox->callers > 0 || !sandbox->destroyed)
        return;
    request_free(sandbox->request);
    channel_release(&sandbox->channel);
    buffer_release(&sandbox->path_prefix);
    string_list_release(&sandbox->variables);
    free(sandbox->failure_reason);
    free(sandbox);
}

static void stop_events(struct sandbox *sandbox)
{
    if (sandbox->readable) {
        event_free(TAKE_PTR(sandbox->readable));
        event_free(TAKE_PTR(sandbox->writable));
    }
    trigger_destroy(TAKE_PTR(sandbox->deferred));
    trigger_destroy(TAKE_PTR(sandbox->watchdog));
    if (sandbox->proxy)
        sandbox->proxy_driver->stop(TAKE_PTR(sandbox->proxy));
    ports_stop(TAKE_PTR(sandbox->ports));
    processes_abandon(sandbox);
    sandbox->lost = true;
}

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
    usage_note_start(sandbox, &start);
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

void sandbox_lose(struct sandbox *sandbox, enum sandbox_loss loss, const char *reason)
{
    if (sandbox->lost)
        return;
    stop_events(sandbox);
    sandbox->on_lost(sandbox->context, loss, reason);
}

static void lose_contact(struct sandbox *sandbox, const char *reason)
{
    sandbox_lose(sandbox, sandbox->ready ? SANDBOX_DIED : SANDBOX_NOT_STARTED, reason);
}

static bool take_first_frame(struct sandbox *sandbox, const struct frame *frame)
{
    if (frame->type == FRAME_READY) {
        sandbox->ready = true;
        if (sandbox->request && sandbox->request->kind->proceed)
            trigger_soon(sandbox->deferred);
        return true;
    }
    static const enum sandbox_loss losses[] = {
        [FRAME_BAD_WORKDIR] = SANDBOX_BAD_WORKDIR,
        [FRAME_BAD_VOLUME] = SANDBOX_BAD_VOLUME,
        [FRAME_NO_IMAGE] = SANDBOX_NO_IMAGE,
        [FRAME_FATAL] = SANDBOX_NOT_STARTED,
    };
    if (frame->type < FRAME_BAD_WORKDIR || frame->type > FRAME_FATAL)
        return false;

    char reason[MAX_REASON_BYTES];
    snprintf(reason, sizeof reason, "%.*s", (int)frame->payload.size, frame->payload.data);
    sandbox_lose(sandbox, losses[frame->type], reason);
    return true;
}

static bool take_frame(struct sandbox *sandbox, const struct frame *frame)
{
    if (!sandbox->ready)
        return take_first_frame(sandbox, frame);
    if (frame_is_inbound(frame->type, frame->stream))
        return ports_take_frame(sandbox->ports, frame);
    if (frame_is_for_tunnels(frame->type))
        return sandbox->proxy ? sandbox->proxy_driver->receive(sandbox->proxy, frame)
                              : sandbox->proxies_started > 0;
    if (frame->type == FRAME_USAGE)
        return usage_take_report(sandbox, frame);
    usage_note_frame(sandbox, frame);
    if (sandbox->lost)
        return true;
    struct sandbox_request *request = sandbox->request;
    if (request && frame->stream == request->stream)
        return request_receive(request, frame);
    return processes_take_frame(sandbox, frame);
}

static void on_readable(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct sandbox *sandbox = context;
    if (channel_fill(&sandbox->channel) < 0) {
        lose_contact(sandbox, "the sandbox's agent has gone");
        return;
    }
    retain(sandbox);
    while (!sandbox->lost) {
        struct frame frame;
        int found = frame_reader_next(&sandbox->channel.incoming, &frame);
        if (found == 0)
            break;
        if (found < 0 || !take_frame(sandbox, &frame))
            lose_contact(sandbox, "the sandbox's agent sent nonsense");
    }
    if (channel_backlog(&sandbox->channel) > 0)
        sandbox_flush(sandbox);
    release_retained(sandbox);
}

static void on_writable(UNUSED evutil_socket_t fd, UNUSED short what, void *sandbox)
{
    sandbox_flush(sandbox);
}

static void on_deferred(void *context)
{
    struct sandbox *sandbox = context;
    retain(sandbox);
    if (sandbox->failure_reason)
        lose_contact(sandbox, sandbox->failure_reason);
    else if (sandbox->request && sandbox->request->kind->proceed)
        sandbox->request->kind->proceed(sandbox->request);
    release_retained(sandbox);
}

static void on_watchdog(void *sandbox)
{
    lose_contact(sandbox, "the sandbox's agent does not answer");
}

struct sandbox *sandbox_new(struct runtime *runtime, const struct sandbox_spec *spec, sandbox_lost_fn *lost,
                            void *context)
{
    struct sandbox *sandbox = NEW(struct sandbox);
    sandbox->runtime = runtime;
    LIST_INSERT_HEAD(&runtime->sandboxes, sandbox, link);
    snprintf(sandbox->tenant, sizeof sandbox->tenant, "%s", spec->tenant ?: "");
    sandbox->base = runtime->base;
    sandbox->limits = spec->limits;
    sandbox->on_lost = lost;
    sandbox->context = context;
    sandbox->deferred = trigger_new(runtime->base, on_deferred, sandbox);
    sandbox->watchdog = trigger_new(runtime->base, on_watchdog, sandbox);

    struct error error;
    struct sandbox_spec whole = *spec;
    whole.image = spec->image ? spec->image : runtime->default_image;
    if (runtime->driver->create(runtime, &whole, &sandbox->container, &error) < 0) {
        sandbox->failure_reason = alloc_string(error.message);
        trigger_soon(sandbox->deferred);
        return sandbox;
    }

    int fd = sandbox->channel.read_fd = sandbox->channel.write_fd = sandbox->container->channel_fd;
    sandbox->readable =
        alloc_checked(event_new(runtime->base, fd, EV_READ | EV_PERSIST, on_readable, sandbox));
    sandbox->writable = alloc_checked(event_new(runtime->base, fd, EV_WRITE, on_writable, sandbox));
    event_add(sandbox->readable, NULL);
    return sandbox;
}

void sandbox_destroy(struct sandbox *sandbox)
{
    if (!sandbox)
        return;
    retain(sandbox);
    sandbox_measure_cpu(sandbox);
    LIST_REMOVE(sandbox, link);
    memory_watch_wake(sandbox->runtime->memory_watch);
    stop_events(sandbox);
    struct container *container = TAKE_PTR(sandbox->container);
    if (container)
        container->runtime->driver->destroy(container);
    sandbox->destroyed = true;
    release_retained(sandbox);
}

const char *sandbox_name(const struct sandbox *sandbox)
{
    return sandbox->container ? sandbox->container->name : "";
}

unsigned sandbox_unenforced(const struct sandbox *sandbox)
{
    return sandbox->container ? sandbox->container->unenforced : 0;
}

const char *const *sandbox_image_env(const struct sandbox *sandbox)
{
    return sandbox->container ? sandbox->container->image_env : NULL;
}

void sandbox_cancel(struct sandbox *sandbox)
{
    if (sandbox->request && sandbox->request->is_cancellable)
        request_send(sandbox->request, FRAME_KILL, NULL, 0);
}

void sandbox_set_network(struct sandbox *sandbox, const struct proxy_driver *driver, struct network *network,
                         const struct grant *grant)
{
    sandbox->proxy_driver = driver;
    sandbox->network = network;
    sandbox->grant = grant;
}

void sandbox_add_to_path(struct sandbox *sandbox, const char *folder)
{
    AUTO_FREE char *entry = alloc_printf("%s:", folder);
    if (!strstr(buffer_slice(&sandbox->path_prefix).data, entry))
        buffer_append_text(&sandbox->path_prefix, entry);
}

const char *sandbox_path_prefix(const struct sandbox *sandbox)
{
    return buffer_slice(&sandbox->path_prefix).data;
}

void sandbox_add_variable(struct sandbox *sandbox, const char *variable)
{
    for (const char *const *known = string_list_items(&sandbox->variables); *known; known++)
        if (strcmp(*known, variable) == 0)
            return;
    string_list_add(&sandbox->variables, variable);
}
