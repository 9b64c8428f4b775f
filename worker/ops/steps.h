/* The steps that several operations share. */
#pragma once

#include "worker/executor/task.h"

/* Refuses limits above the operator's ceilings. */
step_fn step_check_limits;

/* Takes the job's language, else its session's, else the default. */
step_fn step_choose_language;

/* Holds the job's session, which must be there. */
step_fn step_hold_session;

/* Gives the task a running sandbox: its session's, which it creates if the lease is new, or a fresh one. */
step_fn step_open_sandbox;

/* Brings a session's sandbox to the limits of this job. */
step_fn step_apply_limits;

step_fn step_write_files;
step_fn step_collect_files;

/* The bytes of the member `name`, or those of `name`_base64, which it leaves in `decoded`. */
struct slice content_of(const json_t *object, const char *name, struct buffer *decoded);
