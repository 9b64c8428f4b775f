/* What the kernel and libc hold about a process, which an exec would have set and a bare clone does not. */
#pragma once

#include "common/base/slice.h"

/* In the template. All fail as system calls do. */
int exec_state_save(void);

/* In a fork: tells libc which thread it is, and the kernel where libc keeps that thread's state. */
void exec_state_adopt_thread(void);

/* Sets what /proc shows as its command line. The bytes must stay. */
int exec_state_set_arguments(struct slice arguments);
