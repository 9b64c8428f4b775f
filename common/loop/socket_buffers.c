#include "common/loop/socket_buffers.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

void socket_bound_buffers(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){SOCKET_RECEIVE_BYTES}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){SOCKET_UNSENT_BYTES}, sizeof(int));
}
