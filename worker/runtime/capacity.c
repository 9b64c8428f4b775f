#include "worker/runtime/capacity.h"

#include "worker/channel/launch.h"

enum {
    INODES_PER_MIB = 256,         /* as many as there are 4 KiB pages */
    SPARE_INODES = 1024,          /* for folders and empty files, which take no page */
    KERNEL_HEADROOM = 16 << 20,   /* page tables, stacks and pipes */
    PAGE_TABLE_SHARE = 256,       /* and what the kernel needs to keep track of each further page */
    LONG_CPU_PERIOD_US = 1000000, /* the kernel's maximum */
    LEAST_CPU_QUOTA_US = 1000,    /* its minimum */
};

struct disk_size capacity_disk(const struct limits *limits)
{
    int64_t mib = limits->of[LIMIT_DISK_MIB];
    return (struct disk_size){.bytes = mib << 20, .inodes = mib * INODES_PER_MIB + SPARE_INODES};
}

int64_t capacity_memory_bytes(const struct limits *limits)
{
    struct disk_size disk = capacity_disk(limits);
    int64_t pages = (limits->of[LIMIT_MEMORY_MIB] << 20) + disk.bytes;
    return pages + pages / PAGE_TABLE_SHARE + disk.inodes * DISK_INODE_BYTES + KERNEL_HEADROOM;
}

struct cpu_quota capacity_cpu_quota(int64_t cpus)
{
    int64_t period_us = cpus * CAPACITY_CPU_PERIOD_US / 1000 < LEAST_CPU_QUOTA_US ? LONG_CPU_PERIOD_US
                                                                                  : CAPACITY_CPU_PERIOD_US;
    return (struct cpu_quota){cpus * period_us / 1000, period_us};
}

int capacity_cores(int64_t cpus)
{
    return (int)((cpus + 999) / 1000);
}
