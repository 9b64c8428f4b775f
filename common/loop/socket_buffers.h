/* Bounds on what the kernel holds for a TCP socket, which it would let grow to megabytes each way. */
#pragma once

enum {
    /* The kernel doubles this. It also bounds how much a distant sender can have in flight. */
    SOCKET_RECEIVE_BYTES = 128 << 10,
    /* Bytes that are on their way are not counted, so this does not slow a distant receiver. */
    SOCKET_UNSENT_BYTES = 32 << 10,
};

/* Call it before connecting. Accepted sockets inherit the bounds of their listener. */
void socket_bound_buffers(int fd);
