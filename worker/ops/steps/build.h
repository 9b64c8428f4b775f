/* Builds a job's `code`, and runs what was built. */
#pragma once

#include "worker/ops/steps/steps.h"

/* Compiles the code, or takes the program from the compile cache. A compile error stops the task. */
step_fn step_build;

/* `args` and `on_output` may be NULL. */
enum step_result task_run_code(struct task *task, const json_t *args, sandbox_output_fn *on_output,
                               sandbox_ended_fn *ended);
