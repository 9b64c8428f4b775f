/* A cell: one `run` job in a context. */
#pragma once

#include "worker/executor/task.h"

/* Runs the job's code in the context's interpreter, which it starts if none is running. */
step_fn step_run_cell;
