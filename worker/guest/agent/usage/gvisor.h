/* The counters under gVisor, whose kernel is a process in the container's cgroup. */
#pragma once

#include "common/base/error.h"
#include "worker/guest/agent/usage/memory_counters.h"

#include <stdbool.h>

/* `host_cgroups` is the folder AGENT_OWN_CGROUPS. Call it after every inherited_fd_open(). */
int gvisor_set_up(const char *host_cgroups, struct error *error);

bool gvisor_is_in_use(void);

/* False if gVisor has no cgroup on the host, so that nothing there limits it. */
bool gvisor_has_host_cgroup(void);

/* Caps gVisor's count of CPU time at what the host gave. Only differences mean anything. */
int64_t gvisor_cpu_us(int64_t counted_us);

struct memory_counters gvisor_memory(void);
