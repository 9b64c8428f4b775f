/*
 * No counter of the kernel's is "memory without files". The sandbox's disk is a tmpfs, so the cgroup's own
 * limit has to cover memory and disk together, and its peak counts page cache. Two estimates stand in:
 *
 *   samples    anonymous memory, plus shared memory that is not on the disk. Right for any number of
 *              processes, but blind between samples.
 *   the spike  the largest resident set of one process, which misses no moment but counts mapped files,
 *              capped by the cgroup's peak less the most that files ever took.
 *
 * The peak is the greater of the two, and a task that takes either past its limit is out of memory.
 */
#include "worker/agent/meter.h"

#include "worker/agent/disk.h"
#include "worker/channel/launch.h"

#include <sys/param.h>
#include <time.h>

enum {
    BUSY_INTERVAL_US = 10000,
    IDLE_INTERVAL_US = 80000, /* a task that uses no CPU cannot grow */
    IDLE_CPU_US = 50,         /* where the agent shares the cgroup, its own time cancels out only nearly */
    RUSAGE_BLOCK_BYTES = 512,
};

static int64_t now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static bool exceeds(int64_t value, int64_t limit)
{
    return limit != CHANNEL_NO_VALUE && value > limit;
}

void meter_start(struct meter *meter, const struct task_start *limits)
{
    counters_reset_peak();
    *meter = (struct meter){
        .limits = *limits,
        .sample_interval_us = BUSY_INTERVAL_US,
        .at_start = {counters_cpu_us(), counters_cpu_split(), counters_oom_kills(), counters_peak(),
                     disk_measure().bytes},
    };
    meter->last_sample.disk_bytes = meter->most.disk_bytes = meter->at_start.disk_bytes;
    meter->started_us = now_us();
    meter->next_sample_us = meter->started_us + BUSY_INTERVAL_US;
}

static int64_t deadline_us(const struct meter *meter)
{
    int64_t timeout_ms = meter->limits.timeout_ms;
    return timeout_ms == CHANNEL_NO_VALUE ? INT64_MAX : meter->started_us + timeout_ms * 1000;
}

int meter_wait_ms(const struct meter *meter)
{
    int64_t wait_us = MIN(meter->next_sample_us, deadline_us(meter)) - now_us();
    return wait_us > 0 ? (int)((wait_us + 999) / 1000) : 0;
}

static void sample_memory(struct meter *meter)
{
    struct disk_use before = disk_measure();
    struct memory_counters memory = counters_memory();
    struct disk_use after = disk_measure();

    /* The counters lag, and a file that was just removed must not pass for shared memory. */
    int64_t disk_bytes = MAX(before.bytes, after.bytes);
    int64_t off_disk = memory.shared - MAX(disk_bytes, meter->last_sample.disk_bytes);
    meter->last_sample.disk_bytes = disk_bytes;

    meter->most.disk_bytes = MAX(meter->most.disk_bytes, disk_bytes);
    if (memory.anonymous == CHANNEL_NO_VALUE)
        return;
    meter->most.memory = MAX(meter->most.memory, memory.anonymous + MAX(off_disk, 0));
    meter->most.files = MAX(meter->most.files, memory.cache + after.inodes * DISK_INODE_BYTES);
}

/* 0 where no cgroup counts it. */
static int64_t counted_cpu_us(const struct meter *meter)
{
    return counters_cpu_us() - meter->at_start.cpu_us;
}

static enum task_verdict judge(const struct meter *meter, int64_t cpu_us)
{
    if (exceeds(meter->most.memory, meter->limits.memory_bytes))
        return VERDICT_MEMORY;
    if (exceeds((cpu_us + 999) / 1000, meter->limits.cpu_ms))
        return VERDICT_CPU_TIME;
    return VERDICT_EXITED;
}

enum task_verdict meter_check(struct meter *meter)
{
    int64_t now = now_us();
    if (now >= deadline_us(meter))
        return VERDICT_TIMEOUT;
    if (now < meter->next_sample_us)
        return VERDICT_EXITED;

    int64_t cpu_us = counted_cpu_us(meter);
    bool idle = cpu_us - meter->last_sample.cpu_us < IDLE_CPU_US;
    meter->last_sample.cpu_us = cpu_us;
    meter->sample_interval_us =
        idle ? MIN(2 * meter->sample_interval_us, IDLE_INTERVAL_US) : BUSY_INTERVAL_US;
    meter->next_sample_us = now + meter->sample_interval_us;
    sample_memory(meter);
    return judge(meter, cpu_us);
}

void meter_add_reaped(struct meter *meter, const struct rusage *usage)
{
    meter->reaped.cpu_user_us += usage->ru_utime.tv_sec * 1000000 + usage->ru_utime.tv_usec;
    meter->reaped.cpu_system_us += usage->ru_stime.tv_sec * 1000000 + usage->ru_stime.tv_usec;
    meter->reaped.read_bytes += usage->ru_inblock * RUSAGE_BLOCK_BYTES;
    meter->reaped.write_bytes += usage->ru_oublock * RUSAGE_BLOCK_BYTES;
    meter->most.resident = MAX(meter->most.resident, usage->ru_maxrss * 1024);
}

void meter_stop_clock(struct meter *meter)
{
    meter->stopped_us = now_us();
}

/* A child whose parent ignores SIGCHLD is never waited for, so only the cgroup knows its time. */
static void add_unreaped_cpu(const struct meter *meter, int64_t cpu_us, struct task_usage *usage)
{
    int64_t missing_us = cpu_us - usage->cpu_user_us - usage->cpu_system_us;
    if (missing_us <= 0)
        return;
    struct cpu_split split = counters_cpu_split();
    double user = (double)(split.user - meter->at_start.cpu_split.user);
    double system = (double)(split.system - meter->at_start.cpu_split.system);
    int64_t system_us = system > 0 ? (int64_t)((double)missing_us * system / (user + system)) : 0;
    usage->cpu_system_us += system_us;
    usage->cpu_user_us += missing_us - system_us;
}

enum task_verdict meter_finish(struct meter *meter, bool failed, struct task_usage *usage)
{
    sample_memory(meter);
    int64_t cpu_us = counted_cpu_us(meter);
    int64_t peak = counters_peak();
    int64_t spike = meter->most.resident;
    if (peak != CHANNEL_NO_VALUE)
        spike = MIN(spike, peak - meter->most.files);

    *usage = meter->reaped;
    usage->wall_us = meter->stopped_us - meter->started_us;
    usage->memory_peak_bytes = MAX(meter->most.memory, spike);
    usage->write_bytes += meter->most.disk_bytes - meter->at_start.disk_bytes;
    add_unreaped_cpu(meter, cpu_us, usage);

    if (failed && counters_oom_kills() > meter->at_start.oom_kills)
        return VERDICT_MEMORY;
    /* A peak that did not rise is an earlier task's, and too loose a cap to condemn this one. */
    if (peak > meter->at_start.peak && exceeds(spike, meter->limits.memory_bytes))
        return VERDICT_MEMORY;
    return judge(meter, cpu_us);
}
