/* What the worker can tell a subprocess that has been started. */
#pragma once

#include "worker/guest/agent/processes/subprocess.h"
#include "worker/guest/agent/usage/memory_guard.h"

/* False for a frame that makes no sense. `subprocess` is NULL if it has ended, which the frame may have
 * crossed. */
bool command_obey(struct subprocess *subprocess, const struct frame *frame, struct guard *guard);
