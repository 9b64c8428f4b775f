/* The template's proof that its forks can run a script, which it gives once, before it serves. */
#pragma once

/* NULL if the trial fork ran well, and else the reason. `modules` has commas between them. */
const char *trial_fork(const char *modules);
