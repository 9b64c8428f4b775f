/*
 * After the HTTP head, an attach becomes a plain two-way stream, which libcurl's HTTP cannot carry. So
 * libcurl only connects, with TLS if need be, and the few lines of HTTP are written here.
 *
 * Each attachment has its own set of transfers. In a shared set, libcurl would close the connection once it
 * took it for idle or dead.
 */
#include "worker/runtime/engine/api/attachment.h"

#include "common/alloc/alloc.h"
#include "worker/runtime/engine/api/attach_stream.h"

#include <sys/socket.h>

enum {
    STEP_BYTES = 65536,
    MAX_BACKLOG = 4 * STEP_BYTES,
};

enum attachment_state {
    CONNECTING,
    AWAITING_HEAD,
    OPEN,
    ENDED,
};

/* Each event is watched only while there is something to do about it. */
enum attachment_watch {
    ENGINE_READABLE,
    ENGINE_WRITABLE,
    RELAY_READABLE,
    RELAY_WRITABLE,
    WATCH_COUNT,
};

struct engine_attachment {
    struct event_base *base;
    enum attachment_state state;
    struct transfers *transfers;
    CURL *connection;
    int relay_fd;
    struct event *watches[WATCH_COUNT];
    struct trigger *again;

    struct buffer input; /* unchanged until all of it is sent, since TLS must be offered the same again */
    size_t input_sent;
    struct buffer headers;
    struct demux output;

    char reason[CURL_ERROR_SIZE];
    struct error end;
    loop_fn *changed;
    void *context;
};

static void end(struct engine_attachment *attachment, const char *reason)
{
    const char *stderr_text = attachment->output.err;
    if (attachment->state != ENDED)
        error_set(&attachment->end, EPIPE, "%s%s%.*s", reason, *stderr_text ? ": " : "",
                  (int)strcspn(stderr_text, "\n"), stderr_text);
    attachment->state = ENDED;
}

static void send_input(struct engine_attachment *attachment)
{
    struct buffer *input = &attachment->input;
    if (input->size == 0 && attachment->relay_fd >= 0) {
        char bytes[STEP_BYTES];
        ssize_t got = read(attachment->relay_fd, bytes, sizeof bytes);
        if (got > 0)
            buffer_append(input, bytes, (size_t)got);
        alloc_require(!input->failed);
    }
    if (input->size == 0)
        return;
    size_t sent = 0;
    CURLcode result = curl_easy_send(attachment->connection, input->data + attachment->input_sent,
                                     input->size - attachment->input_sent, &sent);
    attachment->input_sent += sent;
    if (result != CURLE_OK && result != CURLE_AGAIN) {
        end(attachment, "the connection to the container broke");
    } else if (attachment->input_sent == input->size) {
        buffer_release(input);
        attachment->input_sent = 0;
    }
}

static void take_headers(struct engine_attachment *attachment, struct slice bytes)
{
    struct buffer *headers = &attachment->headers;
    buffer_append(headers, bytes.data, bytes.size);
    alloc_require(!headers->failed);
    struct error refusal;
    ssize_t size = attach_read_head(headers, &refusal);
    if (size < 0)
        end(attachment, refusal.message);
    if (size <= 0)
        return;
    demux_feed(&attachment->output, (struct slice){headers->data + size, headers->size - (size_t)size});
    buffer_release(headers);
    attachment->state = OPEN;
}

/* False if it stopped because the backlog is full. TLS may then hold bytes that the socket does not show. */
static bool receive_output(struct engine_attachment *attachment)
{
    while (attachment->state != ENDED) {
        if (attachment->output.out.size >= MAX_BACKLOG)
            return false;
        char bytes[STEP_BYTES];
        size_t got = 0;
        CURLcode result = curl_easy_recv(attachment->connection, bytes, sizeof bytes, &got);
        if (result == CURLE_AGAIN)
            break;
        if (result != CURLE_OK || got == 0)
            end(attachment, "the container has ended");
        else if (attachment->state == AWAITING_HEAD)
            take_headers(attachment, (struct slice){bytes, got});
        else
            demux_feed(&attachment->output, (struct slice){bytes, got});
        alloc_require(!attachment->output.out.failed);
    }
    return true;
}

static void relay_output(struct engine_attachment *attachment)
{
    struct buffer *out = &attachment->output.out;
    if (attachment->relay_fd < 0 || out->size == 0)
        return;
    ssize_t sent = send(attachment->relay_fd, out->data, out->size, MSG_NOSIGNAL);
    if (sent == (ssize_t)out->size)
        buffer_release(out);
    else if (sent > 0)
        buffer_drop_front(out, (size_t)sent);
}

static void watch_if(struct engine_attachment *attachment, enum attachment_watch which, bool wanted)
{
    if (attachment->watches[which] && wanted && attachment->state != ENDED)
        event_add(attachment->watches[which], NULL);
    else if (attachment->watches[which])
        event_del(attachment->watches[which]);
}

static void pump(void *context)
{
    struct engine_attachment *attachment = context;
    if (attachment->state != ENDED)
        send_input(attachment);
    bool is_drained = receive_output(attachment);
    relay_output(attachment);

    bool has_room = attachment->output.out.size < MAX_BACKLOG;
    watch_if(attachment, ENGINE_READABLE, has_room);
    watch_if(attachment, ENGINE_WRITABLE, attachment->input.size > 0);
    watch_if(attachment, RELAY_READABLE, attachment->input.size == 0);
    watch_if(attachment, RELAY_WRITABLE, attachment->output.out.size > 0);
    if (attachment->state == ENDED)
        trigger_cancel(attachment->again);
    else if (has_room && !is_drained)
        trigger_after(attachment->again, 0);

    if (attachment->state == ENDED || attachment->relay_fd < 0)
        attachment->changed(attachment->context);
}

static void on_ready(UNUSED evutil_socket_t fd, UNUSED short what, void *attachment)
{
    pump(attachment);
}

static void add_watches(struct engine_attachment *attachment, int fd, enum attachment_watch readable,
                        enum attachment_watch writable)
{
    attachment->watches[readable] =
        alloc_checked(event_new(attachment->base, fd, EV_READ | EV_PERSIST, on_ready, attachment));
    attachment->watches[writable] =
        alloc_checked(event_new(attachment->base, fd, EV_WRITE | EV_PERSIST, on_ready, attachment));
}

static void on_connected(void *owner, CURLcode result)
{
    struct engine_attachment *attachment = owner;
    curl_socket_t fd = CURL_SOCKET_BAD;
    if (result == CURLE_OK)
        curl_easy_getinfo(attachment->connection, CURLINFO_ACTIVESOCKET, &fd);
    if (fd == CURL_SOCKET_BAD) {
        end(attachment, *attachment->reason ? attachment->reason : "cannot connect to the engine");
    } else {
        attachment->state = AWAITING_HEAD;
        add_watches(attachment, fd, ENGINE_READABLE, ENGINE_WRITABLE);
    }
    trigger_soon(attachment->again);
}

struct engine_attachment *attachment_new(struct event_base *base, const struct api *api,
                                         const char *container, loop_fn *changed, void *context)
{
    struct engine_attachment *attachment = NEW(struct engine_attachment);
    *attachment = (struct engine_attachment){
        .base = base,
        .transfers = transfers_new(base, on_connected),
        .relay_fd = -1,
        .again = trigger_new(base, pump, attachment),
        .changed = changed,
        .context = context,
    };
    /* Podman looks for detach keys in the input unless it is told that there are none. */
    buffer_printf(
        &attachment->input,
        "POST /v1.%d/containers/%s/attach?stream=1&stdin=1&stdout=1&stderr=1&detachKeys= HTTP/1.1\r\n"
        "Host: %s\r\nConnection: Upgrade\r\nUpgrade: tcp\r\nContent-Length: 0\r\n\r\n",
        api->minor_version, container, strrchr(api->address.origin, '/') + 1);
    attachment->connection = engine_url_new_transfer(&api->address, "/", attachment->reason);
    curl_easy_setopt(attachment->connection, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(attachment->connection, CURLOPT_PRIVATE, attachment);
    transfers_add(attachment->transfers, attachment->connection);
    return attachment;
}

void attachment_destroy(struct engine_attachment *attachment)
{
    if (!attachment)
        return;
    for (size_t i = 0; i < WATCH_COUNT; i++)
        if (attachment->watches[i])
            event_free(attachment->watches[i]);
    transfers_remove(attachment->transfers, attachment->connection);
    transfers_destroy(attachment->transfers);
    trigger_destroy(attachment->again);
    buffer_release(&attachment->input);
    buffer_release(&attachment->headers);
    buffer_release(&attachment->output.out);
    free(attachment);
}

bool attachment_is_open(const struct engine_attachment *attachment)
{
    return attachment->state == OPEN;
}

const char *attachment_end(const struct engine_attachment *attachment)
{
    return attachment->state == ENDED ? attachment->end.message : NULL;
}

struct slice attachment_peek(const struct engine_attachment *attachment)
{
    return buffer_slice(&attachment->output.out);
}

void attachment_relay(struct engine_attachment *attachment, int fd)
{
    attachment->relay_fd = fd;
    add_watches(attachment, fd, RELAY_READABLE, RELAY_WRITABLE);
    trigger_soon(attachment->again);
}
