/* Decides whether this process's stdin is meant for the job. A job carries its input whole, so it is read
 * first. */
#pragma once

#include "client/cli/invocation.h"

/* Leaves `input` empty if there is none. */
int piped_input_read(enum stdin_mode mode, size_t max_size, struct buffer *input, struct error *error);
