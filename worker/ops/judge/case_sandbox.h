/*
 * Gives each case a fresh sandbox. The worker keeps an archive of the sandbox's files from before the first
 * case. Each later case starts from that archive, in the same sandbox once it is wiped, or else in a new one.
 *
 * A session's sandbox, or a working directory on a volume, must not be wiped. Those cases run in a second
 * sandbox with the same options and a copy of the home folder, which has the program and the packages.
 */
#pragma once

#include "worker/executor/task.h"

/* The task's working directory, or another if that is on a volume. */
const char *case_workdir(const struct task *task);

/* Makes the archive. It comes after the program is built. */
step_fn step_open_case_sandbox;

/* Restores the archive. It comes before each case. */
step_fn step_renew_case_sandbox;
