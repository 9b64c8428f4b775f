/* A job's checker, which is a child task with its own sandbox. The steps skip a job that has none. */
#pragma once

#include "worker/ops/judge/judging.h"

/* Opens the checker's sandbox, and compiles the checker. */
step_fn step_start_checker;

void checker_keep_output(struct judging *judging, struct slice bytes);

/* Gives the current case its verdict, if its program ended well. */
step_fn step_ask_checker;
