#include "worker/sandbox/ports.h"

#include "common/alloc/alloc.h"
#include "worker/guest/channel/tunnel.h"
#include "worker/sandbox/state.h"

#include <sys/param.h>
#include <sys/queue.h>

enum {
    /* More than all windows together, so only an agent that has stopped reading lets this much gather. */
    MAX_BACKLOG = 2 * INBOUND_MAX_COUNT * TUNNEL_WINDOW_BYTES,
};

TAILQ_HEAD(connection_list, port_connection);

struct port_connection {
    struct port_table *ports; /* NULL once the sandbox is gone */
    TAILQ_ENTRY(port_connection) entry;
    uint16_t port;
    bool is_waiting, is_refused;
    struct tunnel tunnel;
    struct trigger *changed;
};

struct port_table {
    struct sandbox *sandbox;
    struct connection_list active, waiting;
    size_t active_count;
    uint32_t last_stream;
};

static void activate_waiting(struct port_table *ports)
{
    struct channel *channel = &ports->sandbox->channel;
    struct port_connection *connection = TAILQ_FIRST(&ports->waiting);
    if (!connection || ports->active_count == INBOUND_MAX_COUNT)
        return;
    TAILQ_REMOVE(&ports->waiting, connection, entry);
    trigger_soon(connection->changed);
    connection->is_waiting = false;
    connection->tunnel = tunnel_of(channel, ++ports->last_stream | INBOUND_STREAM_BIT, -1);
    TAILQ_INSERT_TAIL(&ports->active, connection, entry);
    ports->active_count++;
    const uint32_t port = connection->port;
    channel_queue(channel, FRAME_TUNNEL_CONNECT, connection->tunnel.stream, &port, sizeof port);
}

static struct port_table *ports_of(struct sandbox *sandbox)
{
    if (!sandbox->ports) {
        sandbox->ports = NEW(struct port_table);
        sandbox->ports->sandbox = sandbox;
        TAILQ_INIT(&sandbox->ports->active);
        TAILQ_INIT(&sandbox->ports->waiting);
    }
    return sandbox->ports;
}

static bool is_backlogged(const struct sandbox *sandbox)
{
    return channel_backlog(&sandbox->channel) > MAX_BACKLOG;
}

struct port_connection *port_connection_open(struct sandbox *sandbox, uint16_t port, struct trigger *changed)
{
    struct port_connection *connection = NEW(struct port_connection);
    *connection =
        (struct port_connection){.port = port, .is_waiting = true, .tunnel.fd = -1, .changed = changed};
    if (sandbox->lost || is_backlogged(sandbox))
        return connection;
    connection->ports = ports_of(sandbox);
    TAILQ_INSERT_TAIL(&connection->ports->waiting, connection, entry);
    activate_waiting(connection->ports);
    sandbox_flush(sandbox);
    return connection;
}

void port_connection_close(struct port_connection *connection)
{
    if (!connection)
        return;
    struct port_table *ports = connection->ports;
    if (ports && connection->is_waiting) {
        TAILQ_REMOVE(&ports->waiting, connection, entry);
    } else if (ports) {
        TAILQ_REMOVE(&ports->active, connection, entry);
        ports->active_count--;
        channel_queue(connection->tunnel.channel, FRAME_TUNNEL_CLOSE, connection->tunnel.stream, NULL, 0);
        activate_waiting(ports);
        sandbox_flush(ports->sandbox);
    }
    tunnel_release(&connection->tunnel);
    free(connection);
}

enum port_connection_state port_connection_state(const struct port_connection *connection)
{
    if (connection->is_refused)
        return PORT_CONNECTION_REFUSED;
    return connection->ports && !connection->tunnel.peer_ended ? PORT_CONNECTION_OPEN : PORT_CONNECTION_ENDED;
}

struct slice port_connection_received(const struct port_connection *connection)
{
    return buffer_slice(&connection->tunnel.pending);
}

void port_connection_consume(struct port_connection *connection, size_t size)
{
    if (size == 0)
        return;
    buffer_drop_front(&connection->tunnel.pending, size);
    if (connection->tunnel.pending.size == 0)
        buffer_release(&connection->tunnel.pending);
    if (connection->ports && !is_backlogged(connection->ports->sandbox)) {
        tunnel_give_credit(&connection->tunnel);
        sandbox_flush(connection->ports->sandbox);
    }
}

static bool can_send(const struct port_connection *connection)
{
    return connection->ports && !connection->is_waiting && !connection->tunnel.ended &&
           !is_backlogged(connection->ports->sandbox);
}

size_t port_connection_send(struct port_connection *connection, struct slice bytes)
{
    bytes.size = can_send(connection) ? MIN(bytes.size, connection->tunnel.credit) : 0;
    if (bytes.size > 0) {
        tunnel_send(&connection->tunnel, bytes);
        sandbox_flush(connection->ports->sandbox);
    }
    return bytes.size;
}

void port_connection_end(struct port_connection *connection)
{
    if (can_send(connection)) {
        tunnel_end(&connection->tunnel);
        sandbox_flush(connection->ports->sandbox);
    }
}

bool ports_take_frame(struct port_table *ports, const struct frame *frame)
{
    if (!ports)
        return false;
    struct port_connection *connection;
    TAILQ_FOREACH (connection, &ports->active, entry) {
        if (connection->tunnel.stream != frame->stream)
            continue;
        trigger_soon(connection->changed);
        if (frame->type == FRAME_TUNNEL_RESET)
            return !TAKE_AND_LEAVE(connection->is_refused, true);
        return tunnel_receive(&connection->tunnel, frame);
    }
    return true; /* the frame crossed that tunnel's CLOSE */
}

static void detach_all(struct connection_list *list)
{
    struct port_connection *connection;
    TAILQ_FOREACH (connection, list, entry) {
        connection->ports = NULL;
        trigger_soon(connection->changed);
    }
}

void ports_stop(struct port_table *ports)
{
    if (!ports)
        return;
    detach_all(&ports->active);
    detach_all(&ports->waiting);
    free(ports);
}
