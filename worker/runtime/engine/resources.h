/* The limits that an engine can change while a container runs: memory, CPUs and processes. */
#pragma once

#include "common/protocol/limits.h"

/* The agent is in the container's cgroup, so these include its share. */
struct resources {
    int64_t memory_bytes;
    int64_t input_bytes; /* the part of `memory_bytes` that is for a stdin file */
    int64_t cpu_quota_us, cpu_period_us;
    int64_t pids;
};

struct resources resources_of(const struct limits *limits, bool has_bundles);

/* Adds room for a stdin file of `bytes`. The room never shrinks. */
struct resources resources_with_input(struct resources resources, int64_t bytes);

/* Raises the limits for the start, since the OCI runtime does its own work within them. */
struct resources resources_for_starting(struct resources resources);

/*
 * gVisor cannot change a container's limits. So this adds room for a stdin file and for gVisor itself, and
 * the agent enforces each job's memory and processes.
 */
struct resources resources_for_gvisor(struct resources resources);

/* Fails unless a container that was made with resources_for_gvisor() can be held to `wanted`. */
int resources_check_gvisor(struct resources made, struct resources wanted, struct error *error);

bool resources_equal(struct resources a, struct resources b);

/* The fields of Docker's HostConfig, without the `unenforced` limits. */
json_t *resources_to_docker(struct resources resources, unsigned unenforced);
