/* The steps that take a job's build folder from the worker's cache of programs, and put it there. */
#pragma once

#include "worker/executor/task.h"

/* If it does, the result has its `compile`. */
step_fn step_reuse_build;

/* Comes straight after a compile that worked, and so before any code of the job's has run. */
step_fn step_keep_build;

/* Whether nothing but the job itself can have changed what the image has. */
bool task_has_plain_files(const struct task *task);
