/* Removes what programs have left in a sandbox whose root is read-only. No volume may hold one of the places.
 */
#pragma once

/* Where the user can write, beside the working directory. NULL-terminated. */
extern const char *const wipe_places[];

/* Returns 0 if nothing is left, or else an errno. It never enters a mount. */
int wipe_sandbox(void);
