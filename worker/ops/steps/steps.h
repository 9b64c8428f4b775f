/* The steps that several operations share. */
#pragma once

#include "worker/executor/task.h"

/* Refuses limits above the operator's ceilings. */
step_fn step_check_limits;

/* Takes the job's language, else its session's, else the default. */
step_fn step_choose_language;

/* Holds the job's session, which must exist. */
step_fn step_hold_session;

/* Gives the task a running sandbox: its session's, which it creates if the lease is new, or a fresh one. */
step_fn step_open_sandbox;

/* Brings the sandbox to the task's `limits`. */
step_fn step_apply_limits;

/* Writes the job's `files` into the sandbox. */
step_fn step_write_files;

/* Adds the files that match the job's `collect` to the result. */
step_fn step_collect_files;
