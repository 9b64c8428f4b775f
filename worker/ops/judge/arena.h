/*
 * Where cases run. The worker keeps an archive of the sandbox as it was before the first case, and each later
 * one starts from that: in the same sandbox, once it is wiped, or else in a new one.
 *
 * A session's sandbox, or a working directory on a volume, must not be wiped. So their cases run in a sandbox
 * with the same settings and a copy of the home folder, which has the program and the packages.
 */
#pragma once

#include "worker/ops/steps/content.h"

/* Zeroed is ready for step_open_arena. */
struct arena {
    struct sandbox *sandbox; /* NULL while cases run in the task's own; else `task->sandbox` is this */
    struct content archive;
    bool is_used;
};

void arena_release(struct arena *arena);

/* The task's working directory, or another if that is on a volume. */
const char *arena_workdir(const struct task *task);

/* Comes once the program is built. */
step_fn step_open_arena;

/* Comes before each case. */
step_fn step_renew_arena;
