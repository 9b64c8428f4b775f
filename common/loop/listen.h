/* A listening TCP socket that never blocks. */
#pragma once

#include "common/base/error.h"

/* `address` is HOST:PORT, or :PORT for every IPv4 address. `flag` is what an error calls it. */
int listen_at(const char *flag, const char *address, int *fd, struct error *error);

/* Where the address had port 0, the one that the kernel chose. */
unsigned listen_port(int fd);
