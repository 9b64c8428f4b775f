/* The template's calls into CPython, and into its own Python half (template.py). */
#pragma once

#include "common/base/slice.h"

#include <stdio.h>

/* Takes the GIL, and preloads the modules. On failure it prints the reason. */
bool interpreter_prepare(const char *modules);

/* Whether Python or its packages have changed on the host since interpreter_prepare(). */
bool interpreter_is_outdated(void);

/* The template calls these around a fork. In the child, interpreter_resume() releases the locks. */
void interpreter_before_fork(void);
void interpreter_after_fork(void);

/* Called in a fork. Each argument ends in a NUL. False if a cold start would have behaved differently. */
bool interpreter_resume(struct slice arguments);

/* Does the rest of CPython's main(). */
_Noreturn void interpreter_run(FILE *script, const char *path);
