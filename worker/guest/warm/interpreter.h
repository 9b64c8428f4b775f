/* The library's dealings with CPython, and with its own Python half (template.py). */
#pragma once

#include "common/base/slice.h"

#include <stdbool.h>
#include <stdio.h>

/* In the template: takes the interpreter's lock, and preloads. If that fails, it has printed why. */
bool interpreter_prepare(const char *modules);

/* Whether Python or its packages have changed on the host since. */
bool interpreter_is_outdated(void);

/* In the template, around each fork. The first takes locks that interpreter_resume() releases in the child.
 */
void interpreter_before_fork(void);
void interpreter_after_fork(void);

/* In a fork, with its arguments, each with its NUL. False if a start here would have gone otherwise. */
bool interpreter_resume(struct slice arguments);

/* What is left of CPython's main(). */
_Noreturn void interpreter_run(FILE *script, const char *path);
