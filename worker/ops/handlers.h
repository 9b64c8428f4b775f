/* The table of operations that the executor is given. */
#pragma once

#include "worker/executor/executor.h"

/* By enum op_id. */
extern step_fn *const *const op_handlers[OP_COUNT];
