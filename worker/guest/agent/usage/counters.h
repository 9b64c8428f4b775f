/* Reads the cgroups' counters, v1 or v2. Whatever this machine does not count is CHANNEL_NO_VALUE. */
#pragma once

#include "worker/guest/agent/usage/memory_counters.h"

#include <stdbool.h>

struct cpu_split {
    int64_t user, system; /* in some unit: only their ratio means anything */
};

/* On an engine, opens the counters of the agent's own cgroup. False if a limit lacks its counter. */
bool counters_use_own_cgroup(void);

/* True after counters_use_own_cgroup(). */
bool counters_include_agent(void);

/* Leaves out the agent's own time. Only differences mean anything. */
int64_t counters_cpu_us(void);
struct cpu_split counters_cpu_split(void);
struct memory_counters counters_memory(void);
int64_t counters_oom_kills(void);
int64_t counters_refused_forks(void);

/* The peak of all that the cgroup is charged for, page cache included. */
int64_t counters_peak(void);

/* Does nothing on cgroups v2 before Linux 6.12. */
void counters_reset_peak(void);
