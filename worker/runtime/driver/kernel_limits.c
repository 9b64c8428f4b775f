#include "worker/runtime/driver/kernel_limits.h"

#include "worker/guest/channel/launch.h"

enum {
    INODES_PER_MIB = 256,         /* as many as there are 4 KiB pages */
    SPARE_INODES = 1024,          /* for folders and empty files, which take no page */
    KERNEL_HEADROOM = 16 << 20,   /* page tables, stacks and pipes */
    PAGE_TABLE_SHARE = 256,       /* the kernel needs one byte for this many, to track pages */
    LONG_CPU_PERIOD_US = 1000000, /* the kernel's maximum */
    LEAST_CPU_QUOTA_US = 1000,    /* the kernel's minimum */
};

struct disk_size kernel_limit_disk(const struct limits *limits)
{
    int64_t mib = limits->of[LIMIT_DISK_MIB];
    return (struct disk_size){.bytes = mib << 20, .inodes = mib * INODES_PER_MIB + SPARE_INODES};
}

int64_t kernel_limit_memory_bytes(const struct limits *limits)
{
    struct disk_size disk = kernel_limit_disk(limits);
    int64_t pages = (limits->of[LIMIT_MEMORY_MIB] << 20) + disk.bytes;
    return pages + pages / PAGE_TABLE_SHARE + disk.inodes * DISK_INODE_BYTES + KERNEL_HEADROOM;
}

struct cpu_quota kernel_limit_cpu_quota(int64_t cpus)
{
    int64_t period_us =
        cpus * KERNEL_CPU_PERIOD_US / 1000 < LEAST_CPU_QUOTA_US ? LONG_CPU_PERIOD_US : KERNEL_CPU_PERIOD_US;
    return (struct cpu_quota){cpus * period_us / 1000, period_us};
}

int kernel_limit_cores(int64_t cpus)
{
    return (int)((cpus + 999) / 1000);
}
