/* Judges a program: builds it once, and runs it for each case. */
#pragma once

#include "worker/executor/task.h"

/* The rest of a `run` that has cases, once its sandbox has its packages and files. */
extern step_fn *const judge_steps[];
