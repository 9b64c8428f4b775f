#include "worker/runtime/native/helper_link.h"

#include "common/alloc/alloc.h"
#include "common/alloc/string_list.h"
#include "common/loop/loop.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    RETRY_MS = 10,
    TEMPLATES_SHARE = 4, /* of the bound on memory, since ending a sandbox frees none of theirs */
};

extern const char native_helper[];
extern const size_t native_helper_size;

static void list_arguments(const struct cgroup_tree *cgroups, const struct settings *settings, int socket,
                           struct string_list *arguments)
{
    string_list_add(arguments, HELPER_NAME);
    string_list_take(arguments, alloc_printf("%d", socket));
    AUTO_BUFFER struct buffer modules = {0};
    for (size_t i = 0; i < settings->preload.count; i++)
        buffer_printf(&modules, "%s,", settings->preload.items[i]);
    string_list_add(arguments, buffer_slice(&modules).data);
    for (size_t i = 0; i < cgroups->count; i++)
        string_list_add(arguments, cgroups->groups[i].parent_path);
    for (size_t i = 0; i < settings->cdi_dir.count; i++)
        string_list_add(arguments, settings->cdi_dir.items[i]);
}

static _Noreturn void become_helper(const struct cgroup_tree *cgroups, int socket, char *const *arguments)
{
    fcntl(socket, F_SETFD, 0);
    for (size_t i = 0; i < cgroups->count; i++) {
        fcntl(cgroups->groups[i].fd, F_SETFD, 0);
        fcntl(cgroups->groups[i].parent_fd, F_SETFD, 0);
    }
    int program = memfd_create(HELPER_NAME, MFD_CLOEXEC);
    if (program >= 0 && write(program, native_helper, native_helper_size) == (ssize_t)native_helper_size)
        fexecve(program, arguments, environ);

    struct helper_reply reply = {0};
    error_errno(&reply.failure, "cannot run the runtime's helper from memory (is vm.memfd_noexec set?)");
    /* Closing with a packet unread would reset the worker's end before it has read the reply. */
    recv(socket, NULL, 0, 0);
    send(socket, &reply, sizeof reply, MSG_NOSIGNAL);
    _exit(EXIT_FAILURE);
}

struct waiting_request {
    STAILQ_ENTRY(waiting_request) link;
    struct buffer packet;
    struct fd_list fds;
};

struct helper_link {
    pid_t pid;
    int socket; /* -1 once the helper has died */
    struct event *readable, *writable;
    struct trigger *retry;
    STAILQ_HEAD(, waiting_request) waiting;
    helper_reply_fn *replied;
    void *context;
};

static void drop_first(struct helper_link *link)
{
    struct waiting_request *first = STAILQ_FIRST(&link->waiting);
    STAILQ_REMOVE_HEAD(&link->waiting, link);
    fd_list_close(&first->fds);
    buffer_release(&first->packet);
    free(first);
}

static void disconnect(struct helper_link *link)
{
    event_del(link->readable);
    event_del(link->writable);
    trigger_cancel(link->retry);
    close_at(&link->socket);
    while (!STAILQ_EMPTY(&link->waiting))
        drop_first(link);
}

static void send_waiting(void *context)
{
    struct helper_link *link = context;
    for (const struct waiting_request *first; (first = STAILQ_FIRST(&link->waiting)); drop_first(link)) {
        if (packet_send(link->socket, first->packet.data, first->packet.size, &first->fds) == 0)
            continue;
        if (errno == EAGAIN)
            event_add(link->writable, NULL);
        else /* A shortage passes, and on_readable() finds out if the helper has died. */
            trigger_after(link->retry, RETRY_MS);
        return;
    }
}

static void on_writable(UNUSED evutil_socket_t fd, UNUSED short what, void *link)
{
    send_waiting(link);
}

static void on_readable(evutil_socket_t fd, UNUSED short what, void *context)
{
    struct helper_link *link = context;
    struct helper_reply reply;
    ssize_t got = recv(fd, &reply, sizeof reply, MSG_DONTWAIT);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got != sizeof reply)
        disconnect(link);
    link->replied(link->context, got == sizeof reply ? &reply : NULL);
}

int helper_link_open(struct event_base *base, const struct cgroup_tree *cgroups,
                     const struct settings *settings, int64_t memory_bound, helper_reply_fn *replied,
                     void *context, struct helper_link **link, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(error, "cannot make a socket for the runtime's helper");
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    AUTO_STRING_LIST struct string_list arguments = {0};
    list_arguments(cgroups, settings, theirs, &arguments);
    const struct helper_config config = {
        .cgroups = *cgroups,
        .first_uid = settings->first_uid,
        .warm_templates = settings->warm ? settings->warm_templates : 0,
        .warm_mib = MIN(settings->warm_mib, memory_bound / TEMPLATES_SHARE >> 20),
        .log_level = settings->log_level,
        .log_format = settings->log_format,
    };
    pid_t pid = send(ours, &config, sizeof config, MSG_NOSIGNAL) < 0 ? -1 : fork();
    if (pid < 0)
        return error_errno(error, "cannot start the runtime's helper");
    if (pid == 0)
        become_helper(cgroups, theirs, arguments.items);
    close_at(&theirs);
    int socket = TAKE_FD(ours);

    struct helper_link *made = NEW(struct helper_link);
    *made = (struct helper_link){.pid = pid, .socket = socket, .replied = replied, .context = context};
    STAILQ_INIT(&made->waiting);
    made->readable = alloc_checked(event_new(base, socket, EV_READ | EV_PERSIST, on_readable, made));
    made->writable = alloc_checked(event_new(base, socket, EV_WRITE, on_writable, made));
    made->retry = trigger_new(base, send_waiting, made);

    struct helper_reply first;
    if (TEMP_FAILURE_RETRY(recv(socket, &first, sizeof first, 0)) != sizeof first)
        error_set(&first.failure, EPIPE, "the runtime's helper died as it started");
    if (first.failure.number) {
        helper_link_close(made);
        *error = first.failure;
        return -error->number;
    }
    event_add(made->readable, NULL);
    *link = made;
    return 0;
}

void helper_link_close(struct helper_link *link)
{
    if (!link)
        return;
    disconnect(link);
    TEMP_FAILURE_RETRY(waitpid(link->pid, NULL, 0));
    event_free(link->readable);
    event_free(link->writable);
    trigger_destroy(link->retry);
    free(link);
}

bool helper_link_alive(const struct helper_link *link)
{
    return link->socket >= 0;
}

void helper_link_send(struct helper_link *link, const struct helper_request *request, struct slice text,
                      int fd)
{
    if (!helper_link_alive(link)) {
        close_at(&fd);
        return;
    }
    struct waiting_request *waiting = NEW(struct waiting_request);
    buffer_append(&waiting->packet, request, sizeof *request);
    buffer_append(&waiting->packet, text.data, text.size);
    alloc_require(!waiting->packet.failed);
    waiting->fds = (struct fd_list){{fd}, fd >= 0};
    bool first = STAILQ_EMPTY(&link->waiting);
    STAILQ_INSERT_TAIL(&link->waiting, waiting, link);
    if (first)
        send_waiting(link);
}
