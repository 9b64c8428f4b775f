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

/* Whether `fd` is a terminal that takes escape sequences. */
bool terminal_is_capable(int fd);

/* Appends a status as terminal_append_safe() does, in its colour if `fd` is a terminal and NO_COLOR is not
 * set. */
size_t terminal_append_status(struct buffer *buffer, const char *status, int fd);
