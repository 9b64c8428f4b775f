#include "worker/guest/agent/usage/counters.h"

#include "common/base/cleanup.h"
#include "common/linux/proc_file.h"
#include "worker/guest/agent/usage/gvisor.h"
#include "worker/guest/channel/messages.h"
#include "worker/guest/confine/inherited_fds.h"

#include <fcntl.h>
#include <time.h>

#define CGROUPS "/sys/fs/cgroup/"

/* Where engines show a container its own cgroup. */
static const struct {
    enum agent_fd fd;
    const char *v1_path, *v2_path;
} own_files[] = {
    {AGENT_FD_CPU_USAGE, CGROUPS "cpuacct/cpuacct.usage", NULL},
    {AGENT_FD_CPU_STAT, CGROUPS "cpuacct/cpuacct.stat", CGROUPS "cpu.stat"},
    {AGENT_FD_MEMORY_STAT, CGROUPS "memory/memory.stat", CGROUPS "memory.stat"},
    {AGENT_FD_MEMORY_PEAK, CGROUPS "memory/memory.max_usage_in_bytes", CGROUPS "memory.peak"},
    {AGENT_FD_MEMORY_EVENTS, CGROUPS "memory/memory.oom_control", CGROUPS "memory.events"},
    {AGENT_FD_PIDS_EVENTS, CGROUPS "pids/pids.events", CGROUPS "pids.events"},
};

static bool counts_the_agent;

bool counters_use_own_cgroup(void)
{
    counts_the_agent = true;
    for (size_t i = 0; i < LENGTH_OF(own_files); i++)
        if (inherited_fd_open(own_files[i].fd, own_files[i].v1_path, O_RDONLY) < 0 && own_files[i].v2_path)
            inherited_fd_open(own_files[i].fd, own_files[i].v2_path, O_RDONLY);
    return (inherited_fd_exists(AGENT_FD_CPU_USAGE) || inherited_fd_exists(AGENT_FD_CPU_STAT)) &&
           counters_memory().anonymous != CHANNEL_NO_VALUE;
}

bool counters_include_agent(void)
{
    return counts_the_agent;
}

/* The number after `key` in lines of "key number". `key` includes the space. */
static int64_t counter_find(const char *text, const char *key)
{
    const char *value = proc_file_after(text, key);
    return *value ? strtoll(value, NULL, 10) : CHANNEL_NO_VALUE;
}

static int64_t find_either(const char *text, const char *v2_key, const char *v1_key)
{
    int64_t value = counter_find(text, v2_key);
    return value != CHANNEL_NO_VALUE ? value : counter_find(text, v1_key);
}

static const char *read_text(enum agent_fd fd, char text[PROC_FILE_SIZE])
{
    return proc_file_reread(inherited_fd_exists(fd) ? (int)fd : -1, text);
}

/* `key` is empty for a file that has only a number. */
static int64_t read_counter(enum agent_fd fd, const char *key)
{
    char text[PROC_FILE_SIZE];
    return counter_find(read_text(fd, text), key);
}

static int64_t cgroup_cpu_us(void)
{
    if (inherited_fd_exists(AGENT_FD_CPU_USAGE))
        return read_counter(AGENT_FD_CPU_USAGE, "") / 1000;
    return read_counter(AGENT_FD_CPU_STAT, "usage_usec ");
}

int64_t counters_cpu_us(void)
{
    /* This comes first, since reading the clock updates the cgroup's count of the agent's time. */
    struct timespec own = {0};
    if (counts_the_agent)
        clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &own);
    int64_t all_us = cgroup_cpu_us();
    if (all_us == CHANNEL_NO_VALUE)
        return all_us;
    int64_t subprocesses_us = all_us - own.tv_sec * 1000000 - own.tv_nsec / 1000;
    return gvisor_is_in_use() ? gvisor_cpu_us(subprocesses_us) : subprocesses_us;
}

struct cpu_split counters_cpu_split(void)
{
    char text[PROC_FILE_SIZE];
    read_text(AGENT_FD_CPU_STAT, text);
    return (struct cpu_split){find_either(text, "user_usec ", "user "),
                              find_either(text, "system_usec ", "system ")};
}

struct memory_counters counters_memory(void)
{
    if (gvisor_is_in_use())
        return gvisor_memory();
    char text[PROC_FILE_SIZE];
    read_text(AGENT_FD_MEMORY_STAT, text);
    return (struct memory_counters){
        .anonymous = find_either(text, "anon ", "rss "),
        .cache = find_either(text, "file ", "cache "),
        .shared = counter_find(text, "shmem "),
    };
}

int64_t counters_oom_kills(void)
{
    return read_counter(AGENT_FD_MEMORY_EVENTS, "oom_kill ");
}

int64_t counters_refused_forks(void)
{
    return read_counter(AGENT_FD_PIDS_EVENTS, "max ");
}

int64_t counters_peak(void)
{
    return read_counter(AGENT_FD_MEMORY_PEAK, "");
}

void counters_reset_peak(void)
{
    if (inherited_fd_exists(AGENT_FD_MEMORY_PEAK))
        (void)!pwrite(AGENT_FD_MEMORY_PEAK, "0", 1, 0);
}
