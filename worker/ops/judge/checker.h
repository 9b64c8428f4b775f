/* A job's checker: a helper task, with a sandbox of its own. The steps do nothing for a job that has none. */
#pragma once

#include "worker/ops/judge/trial.h"

/* Opens that sandbox, and compiles. */
step_fn step_start_checker;

void checker_keep_output(struct trial *trial, struct slice bytes);

/* Gives the case in hand its verdict, if its program ended well. */
step_fn step_ask_checker;
