/* What the kernel and libc hold about a process, which an exec would have set and a bare clone does not. */
#pragma once

#include "common/base/slice.h"

/* Called once, in the template. The functions here fail as system calls do. */
int exec_state_save(void);

/* Called in a fork. Tells libc which thread it is, and the kernel where libc keeps that thread's state. */
void exec_state_adopt_thread(void);

/* Sets the command line that /proc shows. The bytes must stay valid. */
int exec_state_set_arguments(struct slice arguments);
