/* The helper's main loop: see protocol.h. */
#include "common/log/log.h"
#include "worker/runtime/native/helper/protocol.h"
#include "worker/runtime/native/helper/sandbox_table.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

enum {
    RETRY_REMOVAL_MS = 10,
    KEEP_RETIRED_MS = 200, /* how long retired cgroups outlast the last request or exit */
};

static bool is_needed(int fd, int socket, const struct cgroup_tree *cgroups)
{
    for (size_t i = 0; i < cgroups->count; i++)
        if (fd == cgroups->groups[i].fd || fd == cgroups->groups[i].parent_fd)
            return true;
    return fd == socket || fd == STDERR_FILENO;
}

/* The helper must not keep the worker's pipes and locks open, or hand them down to sandboxes. */
static int close_inherited(int socket, const struct cgroup_tree *cgroups, struct error *error)
{
    int last = MAX(socket, STDERR_FILENO);
    for (size_t i = 0; i < cgroups->count; i++)
        last = MAX(last, MAX(cgroups->groups[i].fd, cgroups->groups[i].parent_fd));
    for (int fd = 0; fd <= last; fd++) {
        if (!is_needed(fd, socket, cgroups))
            close(fd);
        else if (fd != STDERR_FILENO && fcntl(fd, F_SETFD, FD_CLOEXEC) < 0)
            return error_errno(error, "cannot keep a descriptor from sandboxes");
    }
    return close_range((unsigned)last + 1, ~0U, 0) < 0 ? error_errno(error, "cannot close descriptors") : 0;
}

/* A service manager or a terminal signals all the worker's processes, but the helper must end last. */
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

static void send_reply(int socket, uint64_t number, const struct error *failure)
{
    struct helper_reply message = {.number = number};
    if (failure)
        message.failure = *failure;
    send(socket, &message, sizeof message, MSG_NOSIGNAL);
}

static bool handle_request(struct sandbox_table *table, int socket)
{
    struct received_request received;
    const struct helper_request *request = &received.request;
    CLEANUP(fd_list_close) struct fd_list fds;
    if (packet_receive(socket, &received, offsetof(struct received_request, mounts), &fds) <= 0)
        return false;

    struct error error;
    switch (request->kind) {
    case REQUEST_CREATE:
        helper_request_unpack(&received);
        if (fds.count > 0)
            sandbox_table_create(table, request->number, &request->spec, fds.items[0]);
        break;
    case REQUEST_UPDATE:
        send_reply(socket, request->number,
                   sandbox_table_update(table, request->number, &request->spec.limits, &error) < 0 ? &error
                                                                                                   : NULL);
        break;
    case REQUEST_DESTROY:
        sandbox_table_destroy(table, request->number);
        break;
    case REQUEST_RESTRAIN:
        tenant_cgroups_restrain(&table->tenants, request->restraint.tenant, request->restraint.total);
        break;
    }
    return true;
}

static void serve(struct sandbox_table *table, int socket, int children_fd)
{
    for (bool unfinished = false;;) {
        struct pollfd fds[] = {{.fd = socket, .events = POLLIN}, {.fd = children_fd, .events = POLLIN}};
        const int wait_ms = unfinished ? RETRY_REMOVAL_MS : table->retired_count > 0 ? KEEP_RETIRED_MS : -1;
        if (poll(fds, LENGTH_OF(fds), wait_ms) == 0 && !unfinished)
            unfinished = !sandbox_table_clear_retired(table);
        if (fds[0].revents && !handle_request(table, socket))
            return;
        struct signalfd_siginfo signal;
        if ((fds[1].revents && read(children_fd, &signal, sizeof signal) > 0) || unfinished)
            unfinished = !sandbox_table_clear_dead(table);
    }
}

/* `cgroups` and `settings` borrow the arguments. */
static bool read_arguments(int socket, int argc, char **argv, struct cgroup_tree *cgroups,
                           struct settings *settings)
{
    struct helper_config config;
    if (recv(socket, &config, sizeof config, 0) != sizeof config || config.cgroups.count > CONTROLLER_COUNT ||
        (size_t)argc < HELPER_ARGUMENT_PATHS + config.cgroups.count)
        return false;
    log_configure("sandq-worker", config.log_level, config.log_format);
    *cgroups = config.cgroups;
    settings->first_uid = config.first_uid;
    settings->warm_templates = config.warm_templates;
    settings->warm_mib = config.warm_mib;
    settings->preload =
        (struct setting_list){argv + HELPER_ARGUMENT_PRELOAD, *argv[HELPER_ARGUMENT_PRELOAD] != '\0'};
    char **rest = argv + HELPER_ARGUMENT_PATHS;
    for (size_t i = 0; i < cgroups->count; i++)
        cgroups->groups[i].parent_path = *rest++;
    settings->cdi_dir = (struct setting_list){rest, (size_t)(argv + argc - rest)};
    return true;
}

int main(int argc, char **argv)
{
    prctl(PR_SET_NAME, HELPER_NAME);
    struct cgroup_tree cgroups;
    struct settings settings = {0};
    int socket = argc > HELPER_ARGUMENT_SOCKET ? (int)strtol(argv[HELPER_ARGUMENT_SOCKET], NULL, 10) : -1;
    if (!read_arguments(socket, argc, argv, &cgroups, &settings))
        return EXIT_FAILURE;

    struct sandbox_table table = {0};
    tenant_cgroups_open(&table.tenants, &cgroups);
    struct error error;
    int children_fd = close_inherited(socket, &cgroups, &error) < 0 ? -1 : take_signals(&error);
    bool ready = children_fd >= 0 && launcher_prepare(&table.launcher, &cgroups, &settings, &error) == 0;
    send_reply(socket, 0, ready ? NULL : &error);
    if (ready)
        serve(&table, socket, children_fd);

    sandbox_table_end(&table);
    cgroup_tree_remove(&cgroups);
    _exit(EXIT_SUCCESS);
}
