/* What the kernel and libc hold about a process, which an exec would have set and a bare clone does not. */
#pragma once

#include "common/base/slice.h"

/* In the template. All fail as system calls do. */
int identity_learn(void);

/* In a fork: tells libc which thread it is, and the kernel where libc keeps that thread's state. */
void identity_adopt_thread(void);

/* Sets what /proc shows as its command line. The bytes must stay. */
int identity_set_arguments(struct slice arguments);
