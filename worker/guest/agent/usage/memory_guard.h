/* Holds the whole sandbox to its memory limit while it has background subprocesses, with or without a job. */
#pragma once

#include "worker/guest/agent/usage/usage_sample.h"

/* Zeroed is ready. */
struct memory_guard {
    int64_t limit_bytes;
    int64_t due_us, interval_us;
    int64_t cpu_us;
    struct usage_sample last;
    bool has_killed;
    int64_t exempt_bytes; /* shared memory that a kill did not free */
};

/* Brings the next check forward, after an event that may have woken a process. */
void memory_guard_wake(struct memory_guard *guard);

/* Returns true if a subprocess must be killed. `is_metering` keeps the checks close together. */
bool memory_guard_check(struct memory_guard *guard, bool is_metering);
