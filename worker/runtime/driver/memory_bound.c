#include "worker/runtime/driver/memory_bound.h"

#include "common/base/cleanup.h"
#include "common/linux/proc_file.h"

#include <fcntl.h>
#include <sys/param.h>

enum {
    MARK_STEPS = 64,
    LEFT_OUT_SHARE = 5,         /* by default, sandboxes leave a fifth of the host to everything else */
    LEAST_LEFT_OUT = 256 << 20, /* for the worker's own buffers and caches */
    RESERVE_SHARE = 16,
};

struct memory_marks memory_marks_of(int64_t bound)
{
    const int64_t step = bound / MARK_STEPS;
    return (struct memory_marks){
        .restrain = 48 * step,
        .shortage = 56 * step,
        .eviction = 60 * step,
        .tenant_cap = 61 * step,
        .throttle = 62 * step,
    };
}

int64_t memory_bound_of(int64_t setting_mib, int64_t usable)
{
    if (setting_mib > 0)
        return setting_mib << 20;
    const int64_t left_out = MAX(usable / LEFT_OUT_SHARE, MIN(LEAST_LEFT_OUT, usable / 2));
    return (usable - left_out) >> 20 << 20;
}

int64_t host_memory_reserve(struct host_memory host)
{
    return host.size / RESERVE_SHARE;
}

struct host_memory host_memory_tighter(struct host_memory a, struct host_memory b)
{
    if (a.size == 0 || b.size == 0)
        return a.size ? a : b;
    return a.available - host_memory_reserve(a) <= b.available - host_memory_reserve(b) ? a : b;
}

struct host_memory host_memory_of_machine(void)
{
    char text[PROC_FILE_SIZE];
    AUTO_CLOSE int fd = open("/proc/meminfo", O_RDONLY | O_CLOEXEC);
    proc_file_reread(fd, text);
    return (struct host_memory){proc_file_number(text, "MemTotal:") * 1024,
                                proc_file_number(text, "MemAvailable:") * 1024};
}

int64_t machine_memory_bytes(void)
{
    return (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}
