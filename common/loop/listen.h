/* A listening TCP socket that never blocks. */
#pragma once

#include "common/base/error.h"

/* `address` is HOST:PORT, or :PORT for every IPv4 address. `flag` is what an error calls it. */
int listen_at(const char *flag, const char *address, int *fd, struct error *error);

/* The socket's port, which the kernel chose if the address had port 0. */
unsigned listen_port(int fd);
