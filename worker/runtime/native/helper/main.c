/* The helper's program: see helper.h. */
#include "common/log/log.h"
#include "worker/runtime/native/helper/fleet.h"
#include "worker/runtime/native/helper/helper.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

enum {
    RETRY_REMOVAL_MS = 10,
    KEEP_RETIRED_MS = 200, /* without an order or a death */
};

static bool is_needed(int fd, int socket, const struct cgroup_tree *cgroups)
{
    for (size_t i = 0; i < cgroups->count; i++)
        if (fd == cgroups->homes[i].fd || fd == cgroups->homes[i].parent_fd)
            return true;
    return fd == socket || fd == STDERR_FILENO;
}

/* Otherwise it would keep the worker's pipes and locks open, and hand them down to sandboxes. */
static int close_inherited(int socket, const struct cgroup_tree *cgroups, struct error *error)
{
    int last = MAX(socket, STDERR_FILENO);
    for (size_t i = 0; i < cgroups->count; i++)
        last = MAX(last, MAX(cgroups->homes[i].fd, cgroups->homes[i].parent_fd));
    for (int fd = 0; fd <= last; fd++) {
        if (!is_needed(fd, socket, cgroups))
            close(fd);
        else if (fd != STDERR_FILENO && fcntl(fd, F_SETFD, FD_CLOEXEC) < 0)
            return error_errno(error, "cannot keep a descriptor from sandboxes");
    }
    return close_range((unsigned)last + 1, ~0U, 0) < 0 ? error_errno(error, "cannot close descriptors") : 0;
}

/* A service manager or a terminal signals every process of the worker's, and this one has to outlast it. */
static int take_signals(struct error *error)
{
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    signal(SIGCHLD, SIG_DFL);
    setsid();

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    int fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    return fd < 0 ? error_errno(error, "cannot watch for children") : fd;
}

static void answer(int socket, uint64_t sandbox, const struct error *failure)
{
    struct answer message = {.sandbox = sandbox};
    if (failure)
        message.failure = *failure;
    send(socket, &message, sizeof message, MSG_NOSIGNAL);
}

static bool obey(struct fleet *fleet, int socket)
{
    struct received_order received;
    const struct order *order = &received.order;
    AUTO_CLOSE int channel_fd = -1;
    if (order_receive(socket, &received, &channel_fd) < 0)
        return false;

    struct error error;
    switch (order->kind) {
    case ORDER_CREATE:
        fleet_create(fleet, order->sandbox, &received.spec, channel_fd);
        break;
    case ORDER_UPDATE:
        answer(socket, order->sandbox, fleet_update(fleet, order, &error) < 0 ? &error : NULL);
        break;
    case ORDER_DESTROY:
        fleet_destroy(fleet, order->sandbox);
        break;
    }
    return true;
}

static void serve(struct fleet *fleet, int socket, int children_fd)
{
    for (bool unfinished = false;;) {
        struct pollfd fds[] = {{.fd = socket, .events = POLLIN}, {.fd = children_fd, .events = POLLIN}};
        const int wait_ms = unfinished ? RETRY_REMOVAL_MS : fleet->retired_count > 0 ? KEEP_RETIRED_MS : -1;
        if (poll(fds, LENGTH_OF(fds), wait_ms) == 0 && !unfinished)
            unfinished = !fleet_clear_retired(fleet);
        if (fds[0].revents && !obey(fleet, socket))
            return;
        struct signalfd_siginfo signal;
        if ((fds[1].revents && read(children_fd, &signal, sizeof signal) > 0) || unfinished)
            unfinished = !fleet_clear_dead(fleet);
    }
}

/* See helper.h. `cgroups` and `settings` borrow the arguments. */
static bool take_briefing(int socket, int argc, char **argv, struct cgroup_tree *cgroups,
                          struct settings *settings)
{
    if (recv(socket, cgroups, sizeof *cgroups, 0) != sizeof *cgroups || cgroups->count > CONTROLLER_COUNT ||
        (size_t)argc < HELPER_ARGUMENT_PATHS + cgroups->count)
        return false;
    settings->first_uid = strtoll(argv[HELPER_ARGUMENT_FIRST_UID], NULL, 10);
    log_configure("sandq-worker", strtol(argv[HELPER_ARGUMENT_LOG_LEVEL], NULL, 10),
                  strtol(argv[HELPER_ARGUMENT_LOG_FORMAT], NULL, 10));
    settings->warm_templates = strtoll(argv[HELPER_ARGUMENT_WARM_TEMPLATES], NULL, 10);
    settings->warm_mib = strtoll(argv[HELPER_ARGUMENT_WARM_MIB], NULL, 10);
    settings->preload =
        (struct setting_list){argv + HELPER_ARGUMENT_PRELOAD, *argv[HELPER_ARGUMENT_PRELOAD] != '\0'};
    char **rest = argv + HELPER_ARGUMENT_PATHS;
    for (size_t i = 0; i < cgroups->count; i++)
        cgroups->homes[i].parent_path = *rest++;
    settings->cdi_dir = (struct setting_list){rest, (size_t)(argv + argc - rest)};
    return true;
}

int main(int argc, char **argv)
{
    prctl(PR_SET_NAME, HELPER_NAME);
    struct cgroup_tree cgroups;
    struct settings settings = {0};
    int socket = argc > HELPER_ARGUMENT_SOCKET ? (int)strtol(argv[HELPER_ARGUMENT_SOCKET], NULL, 10) : -1;
    if (!take_briefing(socket, argc, argv, &cgroups, &settings))
        return EXIT_FAILURE;

    struct fleet fleet = {0};
    struct error error;
    int children_fd = close_inherited(socket, &cgroups, &error) < 0 ? -1 : take_signals(&error);
    bool ready = children_fd >= 0 && launcher_prepare(&fleet.launcher, &cgroups, &settings, &error) == 0;
    answer(socket, 0, ready ? NULL : &error);
    if (ready)
        serve(&fleet, socket, children_fd);

    fleet_end(&fleet);
    cgroup_tree_remove(&cgroups);
    _exit(EXIT_SUCCESS);
}
