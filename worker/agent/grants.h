/* What the runtime handed the agent (see launch.h). */
#pragma once

#include "worker/channel/launch.h"

#include <stdbool.h>

/* Comes before the agent opens anything, while a descriptor's number still tells what it is. */
void grants_take_stock(void);

bool granted(enum agent_fd fd);
