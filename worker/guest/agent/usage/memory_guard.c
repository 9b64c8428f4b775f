/*
 * Memory grows only with CPU time. So the guard spaces its looks by that, and while everything sleeps each
 * wait is twice the last: an idle hour has 19 looks. The cgroup's own limit holds in between.
 */
#include "worker/guest/agent/usage/memory_guard.h"

#include "worker/guest/agent/usage/clock.h"
#include "worker/guest/agent/usage/counters.h"

#include <sys/param.h>

enum {
    SHORTEST_US = 10000,
    LONGEST_ATTENTIVE_US = 80000,
    CPU_BETWEEN_LOOKS_US = 2000,
};

void guard_rouse(struct guard *guard)
{
    guard->interval_us = SHORTEST_US;
    guard->due_us = MIN(guard->due_us, moment_now() + SHORTEST_US);
}

static void plan_next_look(struct guard *guard, bool attentive)
{
    int64_t used_us = -guard->cpu_us;
    guard->cpu_us = counters_cpu_us();
    used_us += guard->cpu_us;
    int64_t interval_us = guard->interval_us * CPU_BETWEEN_LOOKS_US / MAX(used_us, CPU_BETWEEN_LOOKS_US / 2);
    guard->interval_us = MAX(attentive ? MIN(interval_us, LONGEST_ATTENTIVE_US) : interval_us, SHORTEST_US);
    guard->due_us = moment_now() + guard->interval_us;
}

bool guard_check(struct guard *guard, bool attentive)
{
    if (moment_now() < guard->due_us)
        return false;
    plan_next_look(guard, attentive);
    const struct footprint now = guard->last = footprint_take(guard->last.disk_bytes);

    /* Otherwise a full /dev/shm would cost every subprocess its life, one after the other. */
    if (now.memory <= guard->limit_bytes)
        guard->excused_bytes = 0;
    else
        guard->excused_bytes = guard->has_killed ? now.off_disk : MIN(guard->excused_bytes, now.off_disk);
    guard->has_killed = now.memory - guard->excused_bytes > guard->limit_bytes;
    return guard->has_killed;
}
