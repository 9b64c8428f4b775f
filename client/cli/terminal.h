/* Text for people. Whatever came from a job or the cluster is shown as text, and never steers the terminal.
 */
#pragma once

#include "common/base/buffer.h"

/* Appends `text` with its control characters as visible escapes. Returns the columns that it takes. */
size_t terminal_append_safe(struct buffer *buffer, struct slice text);

/* One line on stderr, after "sandq: ". */
void say(const char *format, ...) PRINTF_LIKE(1, 2);

/* Says the error's message and returns `exit_code`. */
int fail_with(int exit_code, const struct error *error);
