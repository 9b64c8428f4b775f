/* Handles Ctrl-C and the other signals that end a command. */
#pragma once

/* Makes such a signal restore the terminal and exit at once with 128 + N. */
void interrupt_catch(void);

/* Makes the first such signal only interrupt poll(), so that the command can clean up. */
void interrupt_defer(void);

/* Returns the signal that was deferred, or 0. */
int interrupt_signal(void);

/* Clears a deferred signal that was passed on to the sandbox's program. */
void interrupt_forget(void);
