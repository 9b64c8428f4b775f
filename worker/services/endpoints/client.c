#include "worker/services/endpoints/client.h"

#include "common/alloc/alloc.h"
#include "worker/sandbox/ports.h"

#include <sys/param.h>

enum {
    MAX_INPUT_BYTES = 2 * HTTP_MAX_HEAD_BYTES - 1, /* a buffer adds a NUL, and grows by doubling */
    /* For a whole head, for a turn at the sandbox, and for a client that has ended its side. */
    PATIENCE_MS = 60000,
};

static struct client_list *list_of(const struct client *client)
{
    return client->endpoint ? &client->endpoint->clients : &client->endpoints->idle_clients;
}

void client_assign(struct client *client, struct endpoint *endpoint)
{
    port_link_close(TAKE_PTR(client->link));
    buffer_release(&client->request_head);
    TAILQ_REMOVE(list_of(client), client, entry);
    if (client->endpoint) {
        client->endpoint->set->client_count--;
        client->endpoints->request_count--;
    }
    client->endpoint = endpoint;
    if (endpoint) {
        endpoint->set->client_count++;
        client->endpoints->request_count++;
    }
    TAILQ_INSERT_TAIL(list_of(client), client, entry);
    client->has_moved = true;
}

void client_destroy(struct client *client)
{
    client_assign(client, NULL);
    TAILQ_REMOVE(list_of(client), client, entry);
    client->endpoints->client_count--;
    event_free(client->readable);
    event_free(client->writable);
    trigger_destroy(client->changed);
    trigger_destroy(client->overdue);
    close(client->fd);
    buffer_release(&client->input);
    buffer_release(&client->output);
    free(client);
}

static void note_failure(struct client *client)
{
    if (errno != EAGAIN && errno != EINTR)
        client->state = CLIENT_GONE;
}

/* True if that emptied it. */
static bool send_output(struct client *client)
{
    alloc_require(!client->output.failed);
    if (client->output.size == 0)
        return false;
    ssize_t sent = send(client->fd, client->output.data, client->output.size, MSG_NOSIGNAL);
    if (sent < 0) {
        note_failure(client);
        return false;
    }
    client->has_moved = true;
    buffer_drop_front(&client->output, (size_t)sent);
    if (client->output.size == 0)
        buffer_release(&client->output);
    return client->output.size == 0;
}

static void watch(struct event *event, bool wanted)
{
    if (wanted)
        event_add(event, NULL);
    else
        event_del(event);
}

static void start_waiting(struct client *client)
{
    if (client->input.size == 0)
        buffer_release(&client->input);
    watch(client->readable, !client->input_ended && client->input.size < MAX_INPUT_BYTES);
    watch(client->writable, client->output.size > 0);

    int64_t idle_ms = client->endpoints->idle_ms;
    bool is_streaming = client->endpoint && !client->input_ended && client->request_head.size == 0;
    if (TAKE_AND_LEAVE(client->has_moved, false))
        trigger_after(client->overdue, is_streaming ? idle_ms : MIN(idle_ms, PATIENCE_MS));
}

/* The end of every callback from the event loop. */
static void settle(void *context)
{
    struct client *client = context;
    for (bool again = true; again && client->state != CLIENT_GONE;) {
        again = relay_advance(client);
        again |= send_output(client);
    }
    if (client->state == CLIENT_FINISHING && client->output.size == 0) {
        shutdown(client->fd, SHUT_WR);
        client->state = CLIENT_DRAINING;
    }
    if (client->state >= CLIENT_FINISHING)
        buffer_release(&client->input);
    if (client->state == CLIENT_GONE || (client->state == CLIENT_DRAINING && client->input_ended))
        client_destroy(client);
    else
        start_waiting(client);
}

static void on_readable(evutil_socket_t fd, UNUSED short what, void *context)
{
    struct client *client = context;
    char bytes[MAX_INPUT_BYTES];
    ssize_t got = recv(fd, bytes, sizeof bytes - client->input.size, 0);
    if (got < 0) {
        note_failure(client);
    } else {
        buffer_append(&client->input, bytes, (size_t)got);
        alloc_require(!client->input.failed);
        client->input_ended = got == 0;
        /* A head that comes a byte at a time gains nothing by it. */
        client->has_moved |= client->endpoint != NULL;
    }
    settle(client);
}

/* In a burst its request may be unread yet, and it is owed an answer, if only a refusal. */
void client_evict(struct client *client)
{
    const struct endpoints *endpoints = client->endpoints;
    size_t count = endpoints->client_count;
    if (event_pending(client->readable, EV_READ, NULL))
        on_readable(client->fd, EV_READ, client);
    if (endpoints->client_count == count && !client->endpoint)
        client_destroy(client);
}

static void on_writable(UNUSED evutil_socket_t fd, UNUSED short what, void *client)
{
    settle(client);
}

static void on_overdue(void *context)
{
    struct client *client = context;
    if (client->state == CLIENT_AWAITING_RESPONSE)
        relay_time_out(client);
    else
        client->state = CLIENT_GONE;
    settle(client);
}

void client_accept(struct endpoints *endpoints, int fd)
{
    struct event_base *base = endpoints->base;
    struct client *client = NEW(struct client);
    *client = (struct client){
        .endpoints = endpoints,
        .fd = fd,
        .readable = alloc_checked(event_new(base, fd, EV_READ | EV_PERSIST, on_readable, client)),
        .writable = alloc_checked(event_new(base, fd, EV_WRITE | EV_PERSIST, on_writable, client)),
        .changed = trigger_new(base, settle, client),
        .overdue = trigger_new(base, on_overdue, client),
        .has_moved = true,
    };
    TAILQ_INSERT_TAIL(&endpoints->idle_clients, client, entry);
    endpoints->client_count++;
    start_waiting(client);
}
