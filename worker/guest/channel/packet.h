/* Packets that carry descriptors over a Unix socket. */
#pragma once

#include <sys/types.h>

enum {
    PACKET_MAX_FDS = 16,
};

struct fd_list {
    int items[PACKET_MAX_FDS];
    size_t count;
};

void fd_list_close(struct fd_list *fds);

/* packet_send() never blocks. Both fail as system calls do. */
int packet_send(int socket, const void *data, size_t size, const struct fd_list *fds);
ssize_t packet_receive(int socket, void *data, size_t size, struct fd_list *fds);
