/* Decides whether this process's stdin is meant for the job. A job carries its input whole, so it is read
 * first. */
#pragma once

#include "client/cli/invocation.h"

bool piped_input_is_wanted(enum stdin_mode mode);

/* Appends what `fd` gives until it ends, or until `input` has more than `max_size`. */
int piped_input_read(int fd, size_t max_size, struct buffer *input, struct error *error);
