#include "worker/sandbox/ports.h"

#include "common/alloc/alloc.h"
#include "worker/guest/channel/tunnel.h"
#include "worker/sandbox/request.h"

#include <sys/param.h>
#include <sys/queue.h>

enum {
    /* More than all windows together, so only an agent that has stopped reading lets this much gather. */
    MAX_BACKLOG = 2 * INBOUND_MAX_COUNT * TUNNEL_WINDOW_BYTES,
};

TAILQ_HEAD(link_list, port_link);

struct port_link {
    struct ports *ports; /* NULL once the sandbox is gone */
    TAILQ_ENTRY(port_link) entry;
    uint16_t port;
    bool is_waiting, is_refused;
    struct tunnel tunnel;
    struct trigger *changed;
};

struct ports {
    struct sandbox *sandbox;
    struct link_list active, waiting;
    size_t active_count;
    uint32_t last_stream;
};

static void activate_waiting(struct ports *ports)
{
    struct channel *channel = &ports->sandbox->channel;
    struct port_link *link = TAILQ_FIRST(&ports->waiting);
    if (!link || ports->active_count == INBOUND_MAX_COUNT)
        return;
    TAILQ_REMOVE(&ports->waiting, link, entry);
    trigger_soon(link->changed);
    link->is_waiting = false;
    link->tunnel = tunnel_of(channel, ++ports->last_stream | INBOUND_STREAM_BIT, -1);
    TAILQ_INSERT_TAIL(&ports->active, link, entry);
    ports->active_count++;
    const uint32_t port = link->port;
    channel_queue(channel, FRAME_TUNNEL_CONNECT, link->tunnel.stream, &port, sizeof port);
}

static struct ports *ports_of(struct sandbox *sandbox)
{
    if (!sandbox->ports) {
        sandbox->ports = NEW(struct ports);
        sandbox->ports->sandbox = sandbox;
        TAILQ_INIT(&sandbox->ports->active);
        TAILQ_INIT(&sandbox->ports->waiting);
    }
    return sandbox->ports;
}

static bool is_jammed(const struct sandbox *sandbox)
{
    return channel_backlog(&sandbox->channel) > MAX_BACKLOG;
}

struct port_link *port_link_open(struct sandbox *sandbox, uint16_t port, struct trigger *changed)
{
    struct port_link *link = NEW(struct port_link);
    *link = (struct port_link){.port = port, .is_waiting = true, .tunnel.fd = -1, .changed = changed};
    if (sandbox->lost || is_jammed(sandbox))
        return link;
    link->ports = ports_of(sandbox);
    TAILQ_INSERT_TAIL(&link->ports->waiting, link, entry);
    activate_waiting(link->ports);
    sandbox_flush(sandbox);
    return link;
}

void port_link_close(struct port_link *link)
{
    if (!link)
        return;
    struct ports *ports = link->ports;
    if (ports && link->is_waiting) {
        TAILQ_REMOVE(&ports->waiting, link, entry);
    } else if (ports) {
        TAILQ_REMOVE(&ports->active, link, entry);
        ports->active_count--;
        channel_queue(link->tunnel.channel, FRAME_TUNNEL_CLOSE, link->tunnel.stream, NULL, 0);
        activate_waiting(ports);
        sandbox_flush(ports->sandbox);
    }
    tunnel_release(&link->tunnel);
    free(link);
}

enum port_link_state port_link_state(const struct port_link *link)
{
    if (link->is_refused)
        return PORT_LINK_REFUSED;
    return link->ports && !link->tunnel.peer_ended ? PORT_LINK_OPEN : PORT_LINK_ENDED;
}

struct slice port_link_received(const struct port_link *link)
{
    return buffer_slice(&link->tunnel.pending);
}

void port_link_consume(struct port_link *link, size_t size)
{
    if (size == 0)
        return;
    buffer_drop_front(&link->tunnel.pending, size);
    if (link->tunnel.pending.size == 0)
        buffer_release(&link->tunnel.pending);
    if (link->ports && !is_jammed(link->ports->sandbox)) {
        tunnel_give_credit(&link->tunnel);
        sandbox_flush(link->ports->sandbox);
    }
}

static bool can_send(const struct port_link *link)
{
    return link->ports && !link->is_waiting && !link->tunnel.ended && !is_jammed(link->ports->sandbox);
}

size_t port_link_send(struct port_link *link, struct slice bytes)
{
    bytes.size = can_send(link) ? MIN(bytes.size, link->tunnel.credit) : 0;
    if (bytes.size > 0) {
        tunnel_send(&link->tunnel, bytes);
        sandbox_flush(link->ports->sandbox);
    }
    return bytes.size;
}

void port_link_end(struct port_link *link)
{
    if (can_send(link)) {
        tunnel_end(&link->tunnel);
        sandbox_flush(link->ports->sandbox);
    }
}

bool ports_take_frame(struct ports *ports, const struct frame *frame)
{
    if (!ports)
        return false;
    struct port_link *link;
    TAILQ_FOREACH (link, &ports->active, entry) {
        if (link->tunnel.stream != frame->stream)
            continue;
        trigger_soon(link->changed);
        if (frame->type == FRAME_TUNNEL_RESET)
            return !TAKE_AND_LEAVE(link->is_refused, true);
        return tunnel_receive(&link->tunnel, frame);
    }
    return true; /* it crossed that tunnel's CLOSE */
}

static void orphan_all(struct link_list *links)
{
    struct port_link *link;
    TAILQ_FOREACH (link, links, entry) {
        link->ports = NULL;
        trigger_soon(link->changed);
    }
}

void ports_stop(struct ports *ports)
{
    if (!ports)
        return;
    orphan_all(&ports->active);
    orphan_all(&ports->waiting);
    free(ports);
}
