/* The memory limits of the cgroups that a worker was started in, such as a service's or a pod's. */
#pragma once

#include "worker/runtime/driver/memory_bound.h"
#include "worker/runtime/native/cgroups/tree.h"

enum {
    MAX_OUTER_LIMITS = 8,
};

/* Only the limits that are below the machine's memory. */
struct outer_limits {
    struct outer_limit {
        char *path;
        int64_t bytes;
    } items[MAX_OUTER_LIMITS];
    size_t count;
    bool unified;
};

void outer_limits_find(struct outer_limits *limits, const struct cgroup_tree *tree);
void outer_limits_release(struct outer_limits *limits);

/* The lowest limit, or the machine's memory. */
int64_t outer_limits_least(const struct outer_limits *limits);

/* Of those cgroups and the machine, the one that is closest to full. */
struct host_memory outer_limits_measure(const struct outer_limits *limits);
