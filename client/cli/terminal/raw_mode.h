/* Raw mode and the size of the user's terminal, for a program that has a terminal in a sandbox. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* If stdin is a terminal, keeps it in raw mode until raw_mode_leave() or any exit. */
void raw_mode_enter(void);

/* This is safe in a signal handler, and when the terminal is not raw. */
void raw_mode_leave(void);

/* Returns the size in the form of a job's `pty`, and starts watching for changes. */
json_t *terminal_size(void);

/* Whether the size may have changed since terminal_size(). */
bool terminal_was_resized(void);
