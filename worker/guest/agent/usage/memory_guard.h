/* Holds the whole sandbox to its memory limit while it has background subprocesses, with or without a job. */
#pragma once

#include "worker/guest/agent/usage/footprint.h"

#include <stdbool.h>

/* Zeroed is ready. */
struct guard {
    int64_t limit_bytes;
    int64_t due_us, interval_us;
    int64_t cpu_us;
    struct footprint last;
    bool has_killed;
    int64_t excused_bytes; /* shared memory that a kill did not free */
};

/* Something happened that may wake a sleeping process. */
void guard_rouse(struct guard *guard);

/* Looks, if that is due. True if a subprocess must be killed. `attentive` keeps the looks close together. */
bool guard_check(struct guard *guard, bool attentive);
