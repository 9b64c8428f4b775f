/* A cell: one `run` job in a context. */
#pragma once

#include "worker/executor/task.h"

struct cell;

/* Starts the context's interpreter if it must, and runs the job's code in it. */
step_fn step_run_cell;

/* Accepts NULL. */
void cell_destroy(struct cell *cell);
