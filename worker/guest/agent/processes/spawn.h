/* Starts a subprocess's first process, with the rights and limits of the sandbox's user. */
#pragma once

#include "worker/guest/agent/processes/spawn_request.h"

/* Returns 0 or a negative errno. */
int spawn(const struct spawn_request *request, struct spawned *spawned);
