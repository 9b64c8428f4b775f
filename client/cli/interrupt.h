/* Ctrl-C, and the other signals that end a command. */
#pragma once

/* From now on such a signal exits at once with 128 + N, after putting the terminal back. */
void interrupt_catch(void);

/* From now on the first is only noted, since there is something to clean up. It also ends a poll(). */
void interrupt_defer(void);

/* The signal that was noted, or 0. */
int interrupt_signal(void);

/* For one that was passed on to someone else. */
void interrupt_forget(void);
