/* The table of operations that the executor is given. */
#pragma once

#include "worker/executor/executor.h"

/* Each operation's list of steps, by enum op_id. */
extern step_fn *const *const op_handlers[OP_COUNT];
