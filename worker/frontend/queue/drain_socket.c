/* The command sends one packet with the deadline, and the worker answers with one byte once it stops. */
#include "worker/frontend/queue/drain_socket.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define SOCKET_NAME "drain.sock"

enum {
    MAX_WAITERS = 8,
    ACCEPT_RETRY_MS = 250,
    HANG_UP_TIMEOUT_MS = 1000,
    START_TIMEOUT_MS = 20000,
    CONNECT_RETRY_US = 50000,
};

struct drain_socket {
    int folder;
    drain_fn *drain;
    void *context;
    struct event *listener, *waiters[MAX_WAITERS];
    struct trigger *retry;
};

static int open_folder(const char *state_dir, struct error *error)
{
    int folder = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return folder < 0 ? error_errno(error, "cannot open the state folder %s", state_dir) : folder;
}

/* The folder's own path may be longer than a socket's address. */
static struct sockaddr_un address_in(int folder)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" SOCKET_NAME, folder);
    return address;
}

static void close_watched(struct event *event)
{
    int fd = event_get_fd(event);
    event_free(event);
    close(fd);
}

static void on_readable(int fd, UNUSED short what, void *context)
{
    struct drain_socket *server = context;
    int64_t deadline_ms;
    if (recv(fd, &deadline_ms, sizeof deadline_ms, 0) == sizeof deadline_ms) {
        server->drain(server->context, deadline_ms);
        return;
    }
    for (size_t i = 0; i < MAX_WAITERS; i++)
        if (server->waiters[i] && event_get_fd(server->waiters[i]) == fd)
            close_watched(TAKE_PTR(server->waiters[i]));
}

static void listen_again(void *context)
{
    struct drain_socket *server = context;
    event_add(server->listener, NULL);
}

/* Without room or a descriptor for a connection, the connection stays in the kernel's queue for a while. */
static void on_connected(int listener, UNUSED short what, void *context)
{
    struct drain_socket *server = context;
    trigger_after(server->retry, ACCEPT_RETRY_MS);
    size_t at = 0;
    while (at < MAX_WAITERS && server->waiters[at])
        at++;
    int fd = at < MAX_WAITERS ? accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC) : -1;
    if (fd < 0)
        return;
    server->waiters[at] = alloc_checked(
        event_new(event_get_base(server->listener), fd, EV_READ | EV_PERSIST, on_readable, server));
    event_add(server->waiters[at], NULL);
}

int drain_socket_open(struct event_base *base, const char *state_dir, drain_fn *drain, void *context,
                      struct drain_socket **opened, struct error *error)
{
    AUTO_CLOSE int folder = open_folder(state_dir, error);
    if (folder < 0)
        return -error->number;
    unlinkat(folder, SOCKET_NAME, 0); /* a worker that was killed has left its socket */

    /* The file takes its mode from the socket, so no other user can ever connect. */
    const struct sockaddr_un address = address_in(folder);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || fchmod(fd, 0600) < 0 || bind(fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, MAX_WAITERS) < 0)
        return error_errno(error, "cannot listen at %s/" SOCKET_NAME, state_dir);

    struct drain_socket *server = NEW(struct drain_socket);
    *server = (struct drain_socket){
        .folder = TAKE_FD(folder),
        .drain = drain,
        .context = context,
        .listener = alloc_checked(event_new(base, TAKE_FD(fd), EV_READ, on_connected, server)),
        .retry = trigger_new(base, listen_again, server),
    };
    listen_again(server);
    *opened = server;
    return 0;
}

/* A container's processes are killed when the worker exits, so the command is given time to exit first. */
static void report_stop(int fd)
{
    if (send(fd, "", 1, MSG_NOSIGNAL) == 1)
        poll(&(struct pollfd){.fd = fd, .events = POLLRDHUP}, 1, HANG_UP_TIMEOUT_MS);
}

void drain_socket_close(struct drain_socket *server)
{
    if (!server)
        return;
    unlinkat(server->folder, SOCKET_NAME, 0);
    close(server->folder);
    trigger_destroy(server->retry);
    close_watched(server->listener);
    for (size_t i = 0; i < MAX_WAITERS; i++)
        if (server->waiters[i]) {
            report_stop(event_get_fd(server->waiters[i]));
            close_watched(server->waiters[i]);
        }
    free(server);
}

/* A stop may be ordered just after a start, before the worker has made its socket. */
static int connect_when_started(int fd, int folder)
{
    const struct sockaddr_un address = address_in(folder);
    const double give_up_ms = clock_monotonic_ms() + START_TIMEOUT_MS;
    while (connect(fd, (const struct sockaddr *)&address, sizeof address) < 0) {
        if ((errno != ENOENT && errno != ECONNREFUSED) || clock_monotonic_ms() > give_up_ms)
            return -1;
        usleep(CONNECT_RETRY_US);
    }
    return 0;
}

int drain_socket_request(const char *state_dir, int64_t deadline_ms, struct error *error)
{
    AUTO_CLOSE int folder = open_folder(state_dir, error);
    if (folder < 0)
        return -error->number;
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect_when_started(fd, folder) < 0)
        return error_errno(error, "cannot reach a worker at %s/" SOCKET_NAME, state_dir);
    char stopped;
    if (send(fd, &deadline_ms, sizeof deadline_ms, MSG_NOSIGNAL) < 0 || recv(fd, &stopped, 1, 0) != 1)
        return error_set(error, ECONNRESET, "the worker of %s ended before it was drained", state_dir);
    TAKE_FD(fd); /* it stays open until the process exits, which is what the worker waits for */
    return 0;
}
