/* What each operation's job looks like. schemas/job.schema.json says the same, and a test compares them. */
#pragma once

#include "common/protocol/ops.h"

/* For a job whose operation is not known: it takes every field that could imply one. */
extern const struct shape undecided_shape;

extern const struct shape limits_shape, sandbox_shape;

/* The fields that a result echoes even when the rest of the job is wrong. */
extern const struct shape id_shape, label_shape, topic_shape;
