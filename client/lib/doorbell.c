#include "client/lib/doorbell.h"

#include "common/base/cleanup.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

int doorbell_open(struct doorbell *doorbell, struct error *error)
{
    doorbell->poll_fd = epoll_create1(EPOLL_CLOEXEC);
    doorbell->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (doorbell->poll_fd < 0 || doorbell->event_fd < 0)
        return error_errno(error, "cannot make the client's descriptor");
    return doorbell_watch(doorbell, doorbell->event_fd, EPOLLIN, error);
}

void doorbell_close(struct doorbell *doorbell)
{
    close_at(&doorbell->poll_fd);
    close_at(&doorbell->event_fd);
}

void doorbell_ring(const struct doorbell *doorbell)
{
    eventfd_write(doorbell->event_fd, 1);
}

void doorbell_silence(const struct doorbell *doorbell)
{
    eventfd_t rings;
    eventfd_read(doorbell->event_fd, &rings);
}

int doorbell_watch(const struct doorbell *doorbell, int fd, uint32_t events, struct error *error)
{
    if (epoll_ctl(doorbell->poll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = events}) < 0)
        return error_errno(error, "cannot watch a descriptor");
    return 0;
}

void doorbell_unwatch(const struct doorbell *doorbell, int fd)
{
    epoll_ctl(doorbell->poll_fd, EPOLL_CTL_DEL, fd, NULL);
}

void doorbell_wait(const struct doorbell *doorbell, int timeout_ms)
{
    epoll_wait(doorbell->poll_fd, &(struct epoll_event){0}, 1, timeout_ms);
}
