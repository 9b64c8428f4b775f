/* Pseudo-terminals. All fail as system calls do. */
#pragma once

#include "worker/guest/channel/messages.h"

/* It belongs to the sandbox's user. `ours` never blocks. The caller closes both, on failure too. */
int terminal_open(struct window_size size, int *ours, int *theirs);

/* Its foreground group gets SIGWINCH. */
int terminal_resize(int fd, struct window_size size);

/* In the leader of a new session. */
int terminal_take_control(int fd);
