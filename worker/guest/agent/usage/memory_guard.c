/*
 * Memory grows only with CPU time, so the checks are spaced by CPU time. While everything sleeps, each wait
 * is twice the last: an idle hour has 19 checks. The cgroup's own limit holds in between.
 */
#include "worker/guest/agent/usage/memory_guard.h"

#include "worker/guest/agent/usage/clock.h"
#include "worker/guest/agent/usage/counters.h"

#include <sys/param.h>

enum {
    SHORTEST_US = 10000,
    LONGEST_METERING_US = 80000,
    CPU_BETWEEN_CHECKS_US = 2000,
};

void memory_guard_wake(struct memory_guard *guard)
{
    guard->interval_us = SHORTEST_US;
    guard->due_us = MIN(guard->due_us, clock_now_us() + SHORTEST_US);
}

static void schedule_check(struct memory_guard *guard, bool is_metering)
{
    int64_t used_us = -guard->cpu_us;
    guard->cpu_us = counters_cpu_us();
    used_us += guard->cpu_us;
    int64_t interval_us =
        guard->interval_us * CPU_BETWEEN_CHECKS_US / MAX(used_us, CPU_BETWEEN_CHECKS_US / 2);
    guard->interval_us = MAX(is_metering ? MIN(interval_us, LONGEST_METERING_US) : interval_us, SHORTEST_US);
    guard->due_us = clock_now_us() + guard->interval_us;
}

bool memory_guard_check(struct memory_guard *guard, bool is_metering)
{
    if (clock_now_us() < guard->due_us)
        return false;
    schedule_check(guard, is_metering);
    const struct usage_sample now = guard->last = usage_sample_take(guard->last.disk_bytes);

    /* Without this exemption, a full /dev/shm would get every subprocess killed, one after another. */
    if (now.memory <= guard->limit_bytes)
        guard->exempt_bytes = 0;
    else
        guard->exempt_bytes = guard->has_killed ? now.off_disk : MIN(guard->exempt_bytes, now.off_disk);
    guard->has_killed = now.memory - guard->exempt_bytes > guard->limit_bytes;
    return guard->has_killed;
}
