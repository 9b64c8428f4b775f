/* A sandbox's limits, in the kernel's terms. */
#pragma once

#include "common/protocol/limits.h"
#include "worker/channel/messages.h"

enum {
    CAPACITY_CPU_PERIOD_US = 100000, /* the kernel's default */
};

struct cpu_quota {
    int64_t quota_us, period_us;
};

struct disk_size capacity_disk(const struct limits *limits);

/* The cgroup's limit. The disk is memory too, and filling it must not end in the out-of-memory killer. */
int64_t capacity_memory_bytes(const struct limits *limits);

/* These take thousandths of a CPU. */
struct cpu_quota capacity_cpu_quota(int64_t cpus);
int capacity_cores(int64_t cpus);
