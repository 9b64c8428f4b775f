#include "worker/runtime/engine/resources.h"

#include "common/alloc/alloc.h"
#include "worker/guest/channel/launch.h"
#include "worker/runtime/driver/kernel_limits.h"

#include <sys/param.h>

enum {
    FURTHER_DISKS = 2, /* the working directory, /tmp and the home folder are a tmpfs each */
    AGENT_PIDS = 1,
    STARTING_PIDS = 64,
    MAX_PIDS = 1 << 22, /* the kernel's maximum */
    GVISOR_INPUT_BYTES = 512 << 20,
    /* gVisor has threads of its own on the host, and several there for each of the sandbox's. */
    GVISOR_OWN_PIDS = 1024,
    GVISOR_PIDS_FOR_EACH = 4,
    INPUT_STEP_BYTES = 32 << 20, /* so that cases of about one size take one update */
    INPUT_OVERHEAD_SHARE = 128,  /* for the file's index, and the page tables of a mapping */
};

struct resources resources_of(const struct limits *limits, bool has_bundles)
{
    struct disk_size disk = kernel_limit_disk(limits);
    struct cpu_quota cpu = kernel_limit_cpu_quota(limits->of[LIMIT_CPUS]);
    return (struct resources){
        .memory_bytes = kernel_limit_memory_bytes(limits) +
                        (FURTHER_DISKS + has_bundles) * (disk.bytes + disk.inodes * DISK_INODE_BYTES),
        .cpu_quota_us = cpu.quota_us,
        .cpu_period_us = cpu.period_us,
        .pids = limits->of[LIMIT_PIDS] + AGENT_PIDS,
    };
}

struct resources resources_with_input(struct resources resources, int64_t bytes)
{
    int64_t room = roundup(bytes + bytes / INPUT_OVERHEAD_SHARE, INPUT_STEP_BYTES);
    int64_t more = MAX(room - resources.input_bytes, 0);
    resources.input_bytes += more;
    resources.memory_bytes += more;
    return resources;
}

struct resources resources_for_starting(struct resources resources)
{
    resources.cpu_quota_us = MAX(resources.cpu_quota_us, resources.cpu_period_us);
    resources.pids = MAX(resources.pids, STARTING_PIDS);
    return resources;
}

struct resources resources_for_gvisor(struct resources resources)
{
    resources.memory_bytes += GVISOR_OWN_BYTES + GVISOR_INPUT_BYTES;
    resources.pids = MIN(GVISOR_OWN_PIDS + GVISOR_PIDS_FOR_EACH * resources.pids, MAX_PIDS);
    return resources;
}

/* A job that asks for more CPUs than the container has, as a compile may, goes without them. */
int resources_check_gvisor(struct resources made, struct resources wanted, struct error *error)
{
    struct resources needed = resources_for_gvisor(wanted);
    const char *change = NULL;
    if (needed.memory_bytes - MIN(wanted.input_bytes, GVISOR_INPUT_BYTES) > made.memory_bytes)
        change = "get that much more memory";
    else if (needed.pids > made.pids)
        change = "get that many more processes";
    else if (needed.cpu_quota_us * made.cpu_period_us < made.cpu_quota_us * needed.cpu_period_us)
        change = "get fewer CPUs";
    return change ? error_set(error, ENOTSUP, "under gVisor, a sandbox cannot %s once it is made", change)
                  : 0;
}

bool resources_equal(struct resources a, struct resources b)
{
    return a.memory_bytes == b.memory_bytes && a.cpu_quota_us == b.cpu_quota_us &&
           a.cpu_period_us == b.cpu_period_us && a.pids == b.pids;
}

static json_t *number(int64_t value, enum limit limit, unsigned unenforced)
{
    return unenforced & LIMIT_BIT(limit) ? NULL : json_integer(value);
}

json_t *resources_to_docker(struct resources resources, unsigned unenforced)
{
    return alloc_checked(json_pack("{so* so* so* so* so*}", "Memory",
                                   number(resources.memory_bytes, LIMIT_MEMORY_MIB, unenforced), "MemorySwap",
                                   number(resources.memory_bytes, LIMIT_MEMORY_MIB, unenforced), "CpuQuota",
                                   number(resources.cpu_quota_us, LIMIT_CPUS, unenforced), "CpuPeriod",
                                   number(resources.cpu_period_us, LIMIT_CPUS, unenforced), "PidsLimit",
                                   number(resources.pids, LIMIT_PIDS, unenforced)));
}
