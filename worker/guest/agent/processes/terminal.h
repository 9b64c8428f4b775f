/* Pseudo-terminals. All fail as system calls do. */
#pragma once

#include "worker/guest/channel/messages.h"

/* The terminal belongs to the user. `ours` never blocks. The caller closes both ends, on failure too. */
int terminal_open(struct window_size size, int *ours, int *theirs);

/* The terminal's foreground group gets SIGWINCH. */
int terminal_resize(int fd, struct window_size size);
