#include "worker/guest/channel/packet.h"

#include "common/base/cleanup.h"

#include <string.h>
#include <sys/socket.h>

union control {
    struct cmsghdr header;
    char room[CMSG_SPACE(PACKET_MAX_FDS * sizeof(int))];
};

void fd_list_close(struct fd_list *fds)
{
    while (fds->count > 0)
        close_at(&fds->items[--fds->count]);
}

int packet_send(int socket, const void *data, size_t size, const struct fd_list *fds)
{
    const size_t fd_bytes = fds->count * sizeof(int);
    union control control = {.room = {0}};
    control.header.cmsg_len = CMSG_LEN(fd_bytes);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), fds->items, fd_bytes);
    const struct msghdr message = {
        .msg_iov = &(struct iovec){(void *)data, size},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = CMSG_SPACE(fd_bytes),
    };
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -1 : 0;
}

ssize_t packet_receive(int socket, void *data, size_t size, struct fd_list *fds)
{
    union control control = {.room = {0}};
    struct msghdr message = {
        .msg_iov = &(struct iovec){data, size},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };
    fds->count = 0;
    ssize_t received = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    if (received >= 0 && message.msg_controllen > 0 && control.header.cmsg_type == SCM_RIGHTS) {
        fds->count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(fds->items, CMSG_DATA(&control.header), fds->count * sizeof(int));
    }
    return received;
}
