#include "worker/guest/agent/ports/outbound.h"

#include "worker/guest/agent/processes/subprocess_table.h"

#include <netinet/in.h>

enum {
    MAX_WAITING_CONNECTIONS = 1024,
};

enum slot_state {
    SLOT_FREE,
    SLOT_OPEN,
    SLOT_RESET,    /* the socket is gone, and the worker has yet to close the tunnel */
    SLOT_FLUSHING, /* the worker has closed the tunnel, and the socket has yet to take the rest */
};

struct outbound_slot {
    enum slot_state state;
    struct tunnel tunnel;
};

struct proxy_listener {
    int fd;
    uint32_t first_stream;
    struct outbound_slot slots[TUNNEL_MAX_COUNT];
};

/* Accepted sockets inherit the options. */
static int open_port(void)
{
    const struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(PROXY_PORT), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    AUTO_CLOSE int fd = tunnel_new_socket(AF_INET, 2 * TUNNEL_WINDOW_BYTES);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, MAX_WAITING_CONNECTIONS) < 0)
        return -1;
    return TAKE_FD(fd);
}

static void start_listening(struct outbound_tunnels *tunnels, uint32_t first_stream)
{
    AUTO_CLOSE int fd = open_port();
    if (fd < 0 || !(tunnels->listener = calloc(1, sizeof *tunnels->listener))) {
        int32_t failure = errno;
        channel_queue(tunnels->channel, FRAME_CANNOT_LISTEN, first_stream, &failure, sizeof failure);
        return;
    }
    tunnels->listener->fd = TAKE_FD(fd);
    tunnels->listener->first_stream = first_stream;
}

static void free_slot(struct outbound_slot *slot)
{
    if (slot->state != SLOT_FREE)
        tunnel_release(&slot->tunnel);
    slot->state = SLOT_FREE;
}

static void stop_listening(struct proxy_listener *listener)
{
    if (!listener)
        return;
    for (size_t i = 0; i < TUNNEL_MAX_COUNT; i++)
        free_slot(&listener->slots[i]);
    close(listener->fd);
    free(listener);
}

static void move_bytes(struct outbound_slot *slot, bool readable)
{
    struct tunnel *tunnel = &slot->tunnel;
    bool works = tunnel_write(tunnel) && (!readable || tunnel_read(tunnel));
    if (slot->state == SLOT_FLUSHING && !tunnel_wants_to_write(tunnel)) {
        free_slot(slot);
    } else if (!works) {
        channel_queue(tunnel->channel, FRAME_TUNNEL_RESET, tunnel->stream, NULL, 0);
        tunnel_release(tunnel);
        slot->state = SLOT_RESET;
    }
}

static bool receive_for_slot(struct outbound_slot *slot, const struct frame *frame)
{
    if (slot->state == SLOT_RESET) {
        if (frame->type == FRAME_TUNNEL_CLOSE)
            free_slot(slot);
        return true;
    }
    if (slot->state != SLOT_OPEN)
        return false;

    if (frame->type == FRAME_TUNNEL_CLOSE) {
        slot->state = SLOT_FLUSHING;
        slot->tunnel.ended = slot->tunnel.peer_ended = true;
    } else if (!tunnel_receive(&slot->tunnel, frame)) {
        return false;
    }
    move_bytes(slot, false);
    return true;
}

bool outbound_receive(struct outbound_tunnels *tunnels, const struct frame *frame)
{
    if (frame->type == FRAME_LISTEN || frame->type == FRAME_UNLISTEN) {
        stop_listening(TAKE_PTR(tunnels->listener));
        if (frame->type == FRAME_LISTEN)
            start_listening(tunnels, frame->stream);
        return true;
    }
    if (!tunnels->listener)
        return false;
    uint32_t index = frame->stream - tunnels->listener->first_stream;
    return index < TUNNEL_MAX_COUNT && receive_for_slot(&tunnels->listener->slots[index], frame);
}

static bool has_room(const struct outbound_tunnels *tunnels)
{
    return channel_backlog(tunnels->channel) < TUNNEL_MAX_BACKLOG;
}

static struct outbound_slot *find_free_slot(struct proxy_listener *listener)
{
    for (size_t i = 0; i < TUNNEL_MAX_COUNT; i++)
        if (listener->slots[i].state == SLOT_FREE)
            return &listener->slots[i];
    return NULL;
}

size_t outbound_prepare_poll(const struct outbound_tunnels *tunnels, struct pollfd fds[OUTBOUND_POLL_COUNT])
{
    struct proxy_listener *listener = tunnels->listener;
    if (!listener)
        return 0;
    for (size_t i = 0; i < TUNNEL_MAX_COUNT; i++) {
        const struct outbound_slot *slot = &listener->slots[i];
        bool reading = slot->state == SLOT_OPEN && has_room(tunnels) && tunnel_wants_to_read(&slot->tunnel);
        fds[i] = tunnel_poll_entry(slot->tunnel.fd, reading, tunnel_wants_to_write(&slot->tunnel));
    }
    /* With no slot or no descriptor for them, further connections wait in the kernel's queue. */
    bool accepts =
        has_room(tunnels) && find_free_slot(listener) && descriptors_have_room(RESERVE_AFTER_CONNECTION);
    fds[TUNNEL_MAX_COUNT] = tunnel_poll_entry(listener->fd, accepts, false);
    return OUTBOUND_POLL_COUNT;
}

static void accept_one(struct proxy_listener *listener, struct channel *channel,
                       const struct subprocess_table *subprocesses)
{
    struct outbound_slot *slot = find_free_slot(listener);
    int fd = slot ? accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC) : -1;
    if (fd < 0)
        return;
    uint32_t stream = listener->first_stream + (uint32_t)(slot - listener->slots);
    *slot = (struct outbound_slot){SLOT_OPEN, tunnel_of(channel, stream, fd)};
    const uint32_t owner = subprocess_table_find_owner(subprocesses, fd);
    channel_queue(channel, FRAME_TUNNEL_OPEN, stream, &owner, owner ? sizeof owner : 0);
}

void outbound_after_poll(struct outbound_tunnels *tunnels, const struct pollfd fds[OUTBOUND_POLL_COUNT])
{
    struct proxy_listener *listener = tunnels->listener;
    if (!listener)
        return;
    /* Every ready socket is served, even past TUNNEL_MAX_BACKLOG: the windows limit what that adds. */
    for (size_t i = 0; i < TUNNEL_MAX_COUNT; i++)
        if (fds[i].revents)
            move_bytes(&listener->slots[i], fds[i].events & POLLIN);
    if (fds[TUNNEL_MAX_COUNT].revents)
        accept_one(listener, tunnels->channel, tunnels->subprocesses);
}
