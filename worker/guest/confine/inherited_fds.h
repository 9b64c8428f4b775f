/* Which descriptors of enum agent_fd the agent has inherited from its runtime (see launch.h). */
#pragma once

#include "worker/guest/channel/launch.h"

#include <stdbool.h>

/* Call it before opening anything, while a descriptor's number still tells what it is. */
void inherited_fds_scan(void);

/* Opens a file as if the runtime had handed it over. Fails as system calls do. */
int inherited_fd_open(enum agent_fd fd, const char *path, int flags);

bool inherited_fd_exists(enum agent_fd fd);
