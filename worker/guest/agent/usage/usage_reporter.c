#include "worker/guest/agent/usage/usage_reporter.h"

#include "worker/guest/agent/files/stdin_file.h"
#include "worker/guest/agent/usage/clock.h"
#include "worker/guest/agent/usage/proc_usage.h"
#include "worker/guest/agent/usage/usage_sample.h"
#include "worker/guest/channel/launch.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>

enum {
    BUSY_INTERVAL_US = 10000,
    IDLE_INTERVAL_US = 250000, /* a sleeping process may wake at any time, and nobody else would notice */
    IDLE_CPU_US = 200,
    REST_PER_SAMPLE = 20, /* in multiples of the sample's duration */
    MEMORY_STEP_BYTES = 512 << 10,
    CPU_REPORT_INTERVAL_US = 100000,
};

static int64_t microseconds(struct timeval time)
{
    return time.tv_sec * 1000000 + time.tv_usec;
}

/* Without cgroups, the processes that the agent has reaped are added to those that exist. */
static struct cpu_count cpu_of_processes(const struct proc_usage *procs)
{
    struct rusage reaped = {0};
    getrusage(RUSAGE_CHILDREN, &reaped);
    const int64_t tick_us = 1000000 / sysconf(_SC_CLK_TCK);
    const int64_t user_us = microseconds(reaped.ru_utime), system_us = microseconds(reaped.ru_stime);
    const struct tree_usage *all = &procs->others;
    return (struct cpu_count){all->cpu_us + user_us + system_us, all->cpu_split.user * tick_us + user_us,
                              all->cpu_split.system * tick_us + system_us};
}

static struct sandbox_usage measure(const struct usage_reporter *reporter)
{
    const struct usage_sample sample = usage_sample_take(0);
    const struct cpu_split split = counters_cpu_split();
    const bool counts_cpu = split.user != CHANNEL_NO_VALUE, counts_memory = sample.memory != CHANNEL_NO_VALUE;
    /* No process is in the tree EVERY_TREE, so all of them are among the others. */
    const struct proc_usage procs =
        counts_cpu && counts_memory ? (struct proc_usage){0} : proc_usage_read(EVERY_TREE, false);
    const int64_t cpu_us = counters_cpu_us() - reporter->first_cpu_us;
    return (struct sandbox_usage){
        .memory_bytes = (counts_memory ? sample.memory : procs.others.memory) + sample.disk_bytes +
                        sample.disk_inodes * DISK_INODE_BYTES + stdin_file_bytes(),
        .cpu = counts_cpu ? (struct cpu_count){MAX(cpu_us, 0), split.user, split.system}
                          : cpu_of_processes(&procs),
    };
}

void usage_reporter_wake(struct usage_reporter *reporter)
{
    if (!reporter->is_on)
        reporter->first_cpu_us = counters_cpu_us();
    reporter->due_us = MIN(usage_reporter_due_us(reporter), clock_now_us() + BUSY_INTERVAL_US);
    reporter->interval_us = BUSY_INTERVAL_US;
    reporter->is_on = reporter->is_awake = true;
}

int64_t usage_reporter_due_us(const struct usage_reporter *reporter)
{
    return reporter->is_awake ? reporter->due_us : NEVER;
}

void usage_reporter_check(struct usage_reporter *reporter, struct channel *channel, bool is_running)
{
    if (!reporter->is_awake || clock_now_us() < reporter->due_us)
        return;
    const int64_t now_us = clock_now_us();
    const struct sandbox_usage usage = measure(reporter);
    const bool is_idle = usage.cpu.total_us - reporter->last_cpu_us < IDLE_CPU_US;
    const int64_t rest_us = (clock_now_us() - now_us) * REST_PER_SAMPLE;
    reporter->last_cpu_us = usage.cpu.total_us;
    reporter->interval_us = is_idle ? MIN(2 * reporter->interval_us, IDLE_INTERVAL_US) : BUSY_INTERVAL_US;
    reporter->due_us = now_us + MAX(reporter->interval_us, MIN(rest_us, IDLE_INTERVAL_US));
    reporter->is_awake = is_running;

    const bool has_more_cpu = usage.cpu.total_us - reporter->sent.cpu.total_us >= IDLE_CPU_US &&
                              now_us - reporter->sent_at_us >= CPU_REPORT_INTERVAL_US;
    if (is_running && !has_more_cpu &&
        llabs(usage.memory_bytes - reporter->sent.memory_bytes) < MEMORY_STEP_BYTES)
        return;
    reporter->sent = usage;
    reporter->sent_at_us = now_us;
    channel_queue(channel, FRAME_USAGE, STREAM_SANDBOX, &usage, sizeof usage);
}
