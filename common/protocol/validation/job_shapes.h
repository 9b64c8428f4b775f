/* What each operation's job looks like. schemas/job.schema.json says the same, and a test compares them. */
#pragma once

#include "common/protocol/ops.h"

/* For a job whose operation is not known. It accepts every field that could imply an operation. */
extern const struct shape undecided_shape;

extern const struct shape limits_shape, sandbox_shape;

/* The fields that a result echoes even when the rest of the job is wrong. */
extern const struct shape id_shape, label_shape, topic_shape;

/* Reads a job's `signal`: a number, or a name in any case with or without SIG. Returns 0 if it is neither. */
int signal_from_json(const json_t *value);
