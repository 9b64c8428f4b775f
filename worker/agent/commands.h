/* What the worker can tell a task that has been started. */
#pragma once

#include "worker/agent/guard.h"
#include "worker/agent/task.h"

/* False for a frame that makes no sense. `task` is NULL if it has ended, which the frame may have crossed. */
bool command_obey(struct task *task, const struct frame *frame, struct guard *guard);
