#include "client/lib/transport/poll_set.h"

#include "common/base/cleanup.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

int poll_set_open(struct poll_set *poll_set, struct error *error)
{
    poll_set->poll_fd = epoll_create1(EPOLL_CLOEXEC);
    poll_set->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (poll_set->poll_fd < 0 || poll_set->event_fd < 0)
        return error_errno(error, "cannot make the client's descriptor");
    return poll_set_add(poll_set, poll_set->event_fd, EPOLLIN, error);
}

void poll_set_close(struct poll_set *poll_set)
{
    close_at(&poll_set->poll_fd);
    close_at(&poll_set->event_fd);
}

void poll_set_wake(const struct poll_set *poll_set)
{
    eventfd_write(poll_set->event_fd, 1);
}

void poll_set_clear(const struct poll_set *poll_set)
{
    eventfd_t count;
    eventfd_read(poll_set->event_fd, &count);
}

int poll_set_add(const struct poll_set *poll_set, int fd, uint32_t events, struct error *error)
{
    if (epoll_ctl(poll_set->poll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = events}) < 0)
        return error_errno(error, "cannot watch a descriptor");
    return 0;
}

void poll_set_remove(const struct poll_set *poll_set, int fd)
{
    epoll_ctl(poll_set->poll_fd, EPOLL_CTL_DEL, fd, NULL);
}

void poll_set_wait(const struct poll_set *poll_set, int timeout_ms)
{
    epoll_wait(poll_set->poll_fd, &(struct epoll_event){0}, 1, timeout_ms);
}
