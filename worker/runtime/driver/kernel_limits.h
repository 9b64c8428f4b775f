/* A sandbox's limits, in the kernel's terms. */
#pragma once

#include "common/protocol/limits.h"
#include "worker/guest/channel/messages.h"

enum {
    KERNEL_CPU_PERIOD_US = 100000, /* the kernel's default */
};

struct cpu_quota {
    int64_t quota_us, period_us;
};

struct disk_size kernel_limit_disk(const struct limits *limits);

/* The cgroup's limit. The disk is memory too, and filling it must not end in the out-of-memory killer. */
int64_t kernel_limit_memory_bytes(const struct limits *limits);

/* `cpus` is in thousandths of a CPU. */
struct cpu_quota kernel_limit_cpu_quota(int64_t cpus);
int kernel_limit_cores(int64_t cpus);
