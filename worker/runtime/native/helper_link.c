#include "worker/runtime/native/helper_link.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "worker/runtime/native/helper_start.h"

#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    RETRY_MS = 10,
};

struct waiting_order {
    STAILQ_ENTRY(waiting_order) link;
    struct order order;
    struct buffer text;
    int fd;
};

struct helper_link {
    pid_t pid;
    int socket; /* -1 once the helper has died */
    struct event *readable, *writable, *retry;
    STAILQ_HEAD(, waiting_order) waiting;
    helper_answered_fn *answered;
    void *context;
};

static void drop_first(struct helper_link *link)
{
    struct waiting_order *first = STAILQ_FIRST(&link->waiting);
    STAILQ_REMOVE_HEAD(&link->waiting, link);
    close_at(&first->fd);
    buffer_release(&first->text);
    free(first);
}

static void hang_up(struct helper_link *link)
{
    event_del(link->readable);
    event_del(link->writable);
    event_del(link->retry);
    close_at(&link->socket);
    while (!STAILQ_EMPTY(&link->waiting))
        drop_first(link);
}

static void send_waiting(struct helper_link *link)
{
    for (const struct waiting_order *first; (first = STAILQ_FIRST(&link->waiting)); drop_first(link)) {
        int result = order_send(link->socket, &first->order, buffer_slice(&first->text), first->fd);
        if (result == -EAGAIN) {
            event_add(link->writable, NULL);
            return;
        }
        /* A shortage passes. The helper's death is for on_readable() to find. */
        if (result < 0) {
            const struct timeval pause = clock_interval(RETRY_MS);
            evtimer_add(link->retry, &pause);
            return;
        }
    }
}

static void on_writable(UNUSED evutil_socket_t fd, UNUSED short what, void *link)
{
    send_waiting(link);
}

static void on_readable(evutil_socket_t fd, UNUSED short what, void *context)
{
    struct helper_link *link = context;
    struct answer answer;
    ssize_t got = recv(fd, &answer, sizeof answer, MSG_DONTWAIT);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got != sizeof answer)
        hang_up(link);
    link->answered(link->context, got == sizeof answer ? &answer : NULL);
}

int helper_link_open(struct event_base *base, const struct cgroup_tree *cgroups,
                     const struct settings *settings, helper_answered_fn *answered, void *context,
                     struct helper_link **link, struct error *error)
{
    pid_t pid;
    int socket;
    if (helper_start(cgroups, settings, &pid, &socket, error) < 0)
        return -error->number;

    struct helper_link *made = NEW(struct helper_link);
    *made = (struct helper_link){.pid = pid, .socket = socket, .answered = answered, .context = context};
    STAILQ_INIT(&made->waiting);
    made->readable = alloc_checked(event_new(base, socket, EV_READ | EV_PERSIST, on_readable, made));
    made->writable = alloc_checked(event_new(base, socket, EV_WRITE, on_writable, made));
    made->retry = alloc_checked(evtimer_new(base, on_writable, made));

    struct answer first;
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
    hang_up(link);
    TEMP_FAILURE_RETRY(waitpid(link->pid, NULL, 0));
    event_free(link->readable);
    event_free(link->writable);
    event_free(link->retry);
    free(link);
}

bool helper_link_alive(const struct helper_link *link)
{
    return link->socket >= 0;
}

void helper_link_send(struct helper_link *link, const struct order *order, struct buffer text, int fd)
{
    if (!helper_link_alive(link)) {
        buffer_release(&text);
        close_at(&fd);
        return;
    }
    struct waiting_order *waiting = NEW(struct waiting_order);
    waiting->order = *order;
    waiting->text = text;
    waiting->fd = fd;
    bool first = STAILQ_EMPTY(&link->waiting);
    STAILQ_INSERT_TAIL(&link->waiting, waiting, link);
    if (first)
        send_waiting(link);
}
