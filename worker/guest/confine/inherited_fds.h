/* What the runtime handed the agent (see launch.h). */
#pragma once

#include "worker/guest/channel/launch.h"

#include <stdbool.h>

/* Comes before the agent opens anything, while a descriptor's number still tells what it is. */
void grants_take_stock(void);

/* Opens a file as if the runtime had handed it over. Fails as system calls do. */
int grants_open(enum agent_fd fd, const char *path, int flags);

bool granted(enum agent_fd fd);
