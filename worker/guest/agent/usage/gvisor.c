/*
 * The host sees gVisor's threads and memory, and not the job's. gVisor sees the job, but not what the host
 * gives it. So the agent reads both sides: the host's cgroups are mounted, read-only, in its own folder.
 *
 *   CPU time   gVisor charges a tick to every thread that could run, also while it waits for a CPU. The host
 *              counts only real time, but the agent's too. A subprocess is charged what both agree on.
 *   memory     gVisor's /proc/meminfo has the job's pages. What a job makes gVisor itself keep, such as
 *              inodes and socket buffers, is anonymous memory on the host, and counts past an allowance.
 *   processes  RLIMIT_NPROC holds, since the user is this sandbox's alone. gVisor's pids controller lets most
 *              forks pass.
 */
#include "worker/guest/agent/usage/gvisor.h"

#include "common/base/cleanup.h"
#include "common/linux/proc_file.h"
#include "worker/guest/confine/inherited_fds.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#define ANY_FOLDERS "/*/*/*/*/*/*/*/*" /* as deep as a container's cgroup is looked for */

enum {
    ID_SIZE = 65,
    /* The two sides do not count at the same moment, so this much of the host's time waits for a tick. */
    MAX_CARRIED_US = 50000,
};

static int meminfo_fd = -1, host_cpu_fd = -1, host_memory_fd = -1;

static struct {
    int64_t counted_us, host_us; /* at the last reading */
    int64_t carried_us, charged_us;
} cpu;

/* gVisor names its own cgroups after the container. */
static bool read_container_id(char id[ID_SIZE])
{
    char text[PROC_FILE_SIZE];
    const char *path = strstr(proc_file_read(getpid(), "cgroup", text), ":/");
    return path && sscanf(path, ":/%64[0-9a-f]", id) == 1;
}

/* Each engine and each cgroup manager has its own layout, but all have the id in the cgroup's name. */
static int open_host_cgroup(const char *host_cgroups, const char *hierarchy, const char *id)
{
    for (int length = 0; length < (int)sizeof ANY_FOLDERS; length += (int)strlen("/*")) {
        char pattern[PATH_MAX];
        snprintf(pattern, sizeof pattern, "%s/%s%.*s/*%s*", host_cgroups, hierarchy, length, ANY_FOLDERS, id);
        CLEANUP(globfree) glob_t found = {0};
        glob(pattern, GLOB_ONLYDIR, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++)
            if (!strstr(found.gl_pathv[i], "conmon")) /* Podman's monitor of the container */
                return open(found.gl_pathv[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    return -1;
}

static void open_host_counters(const char *host_cgroups)
{
    char id[ID_SIZE];
    if (!read_container_id(id))
        return;
    AUTO_CLOSE int of_cpu = open_host_cgroup(host_cgroups, AGENT_CGROUP_CPU, id);
    AUTO_CLOSE int of_memory = open_host_cgroup(host_cgroups, AGENT_CGROUP_MEMORY, id);
    host_cpu_fd = openat(of_cpu, "cpuacct.usage", O_RDONLY | O_CLOEXEC);
    if (host_cpu_fd < 0)
        host_cpu_fd = openat(of_cpu, "cpu.stat", O_RDONLY | O_CLOEXEC);
    host_memory_fd = openat(of_memory, "memory.stat", O_RDONLY | O_CLOEXEC);
}

int gvisor_set_up(const char *host_cgroups, struct error *error)
{
    if (chmod(host_cgroups, 0700) < 0)
        return error_errno(error, "cannot close the host's cgroups to jobs");
    meminfo_fd = open("/proc/meminfo", O_RDONLY | O_CLOEXEC);
    if (meminfo_fd < 0 || !inherited_fd_exists(AGENT_FD_CPU_USAGE))
        return error_set(error, ENOTSUP, "this gVisor does not show its own counters; it may be too old");
    open_host_counters(host_cgroups);
    return 0;
}

bool gvisor_is_in_use(void)
{
    return meminfo_fd >= 0;
}

bool gvisor_has_host_cgroup(void)
{
    return host_cpu_fd >= 0 && host_memory_fd >= 0;
}

/* cgroup v2 has a line in microseconds, and v1 a whole file in nanoseconds. */
static int64_t host_cpu_us(void)
{
    char text[PROC_FILE_SIZE];
    proc_file_reread(host_cpu_fd, text);
    return proc_file_number(text, "usage_usec ") + strtoll(text, NULL, 10) / 1000;
}

int64_t gvisor_cpu_us(int64_t counted_us)
{
    if (host_cpu_fd < 0)
        return counted_us;
    int64_t host_us = MAX(host_cpu_us(), cpu.host_us);
    int64_t given_us = cpu.carried_us + host_us - cpu.host_us;
    int64_t charge_us = MIN(MAX(counted_us - cpu.counted_us, 0), given_us);
    cpu.host_us = host_us;
    cpu.counted_us = MAX(counted_us, cpu.counted_us);
    cpu.carried_us = MIN(given_us - charge_us, MAX_CARRIED_US);
    return cpu.charged_us += charge_us;
}

struct memory_counters gvisor_memory(void)
{
    char text[PROC_FILE_SIZE];
    proc_file_reread(host_memory_fd, text);
    int64_t own = proc_file_number(text, "anon ") + proc_file_number(text, "rss ");

    /* Unlike Linux, gVisor counts shared memory in AnonPages too. */
    proc_file_reread(meminfo_fd, text);
    int64_t shared = proc_file_number(text, "Shmem:") * 1024;
    return (struct memory_counters){
        .anonymous = proc_file_number(text, "AnonPages:") * 1024 - shared + MAX(own - GVISOR_OWN_BYTES, 0),
        .cache = proc_file_number(text, "Cached:") * 1024,
        .shared = shared,
    };
}
