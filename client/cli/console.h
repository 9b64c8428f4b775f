/* The user's terminal, while it stands in for one in a sandbox. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* If stdin is a terminal, passes on every key as it is typed, until console_restore() or any exit. */
void console_make_raw(void);

/* Safe in a signal handler, and when the terminal is not raw. */
void console_restore(void);

/* A job's `pty` of the terminal's size. From the first call on, changes are noticed. */
json_t *console_size(void);

/* Whether the size may have changed since console_size(). */
bool console_was_resized(void);
