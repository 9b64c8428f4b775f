/* The limits that an engine can change while a container runs: memory, CPUs and processes. */
#pragma once

#include "common/base/error.h"
#include "common/protocol/limits.h"

/* The agent is in the container's cgroup, so these include its share. */
struct resources {
    int64_t memory_bytes;
    int64_t input_bytes; /* the part of `memory_bytes` that is for a stdin file */
    int64_t cpu_quota_us, cpu_period_us;
    int64_t pids;
};

struct resources resources_of(const struct limits *limits, bool has_bundles);

/* With room for a stdin file of `bytes`, and no less room than before. */
struct resources resources_with_input(struct resources resources, int64_t bytes);

/* The OCI runtime does its own work within the limits, and needs threads and time for that. */
struct resources resources_for_starting(struct resources resources);

/*
 * gVisor cannot change a container's limits. So they get room for a stdin file and for gVisor itself, and the
 * agent holds jobs to their own memory and processes.
 */
struct resources resources_for_gvisor(struct resources resources);

/* Fails unless a container that was made with resources_for_gvisor() can be held to `wanted`. */
int resources_check_gvisor(struct resources made, struct resources wanted, struct error *error);

bool resources_equal(struct resources a, struct resources b);

/* As Docker's HostConfig has them, less the `unenforced` ones. */
json_t *resources_to_docker(struct resources resources, unsigned unenforced);
