/*
 * No counter of the kernel's is "memory without files". The sandbox's disk is a tmpfs, so the cgroup's own
 * limit has to cover memory and disk together, and its peak counts page cache. Two estimates stand in:
 *
 *   samples    anonymous memory, plus shared memory that is not on the disk. Right for any number of
 *              processes, but blind between samples.
 *   the spike  the largest resident set of one process, which misses no moment but counts mapped files,
 *              capped by the cgroup's peak less the most that files ever took.
 *
 * The peak is the greater of the two, and a subprocess that takes either past its limit is out of memory.
 *
 * Beside background subprocesses the cgroup's counters are everybody's, so the subprocess's part comes from a
 * scan of /proc.
 */
#include "worker/guest/agent/usage/meter.h"

#include "worker/guest/agent/files/stdin_file.h"
#include "worker/guest/agent/usage/clock.h"
#include "worker/guest/agent/usage/gvisor.h"

#include <signal.h>
#include <sys/param.h>

enum {
    BUSY_INTERVAL_US = 10000,
    IDLE_INTERVAL_US = 80000, /* a subprocess that uses no CPU cannot grow */
    IDLE_CPU_US = 50,         /* where the agent shares the cgroup, its own time cancels out only nearly */
    REST_PER_PROC_SCAN = 10,  /* in multiples of the scan's duration */
    RUSAGE_BLOCK_BYTES = 512,
    EXIT_OF_A_KILLED_CHILD = 128 + SIGKILL, /* as shells have it */
};

static bool exceeds(int64_t value, int64_t limit)
{
    return limit != CHANNEL_NO_VALUE && value > limit;
}

void meter_start(struct meter *meter, int tree, struct subprocess_limits limits)
{
    counters_reset_peak();
    const struct disk_use disk = disk_measure();
    *meter = (struct meter){
        .tree = tree,
        .shared = trees_have_background(),
        .limits = limits,
        .sample_interval_us = BUSY_INTERVAL_US,
        .at_start = {counters_cpu_us(), counters_cpu_split(), counters_oom_kills(), counters_refused_forks(),
                     counters_peak(),
                     .sample = {.disk_bytes = disk.bytes, .disk_free_bytes = disk.free_bytes}},
    };
    if (meter->shared) {
        meter->at_start.sample = usage_sample_take(0);
        meter->at_start.procs = meter->last_sample.procs = proc_usage_read(tree, true);
    }
    meter->last_sample.disk_bytes = meter->most.disk_bytes = meter->at_start.sample.disk_bytes;
    meter->started_us = clock_now_us();
    meter->next_sample_us = meter->started_us + BUSY_INTERVAL_US;
}

static int64_t deadline_us(const struct meter *meter)
{
    int64_t timeout_ms = meter->limits.timeout_ms;
    return timeout_ms == CHANNEL_NO_VALUE ? NEVER : meter->started_us + timeout_ms * 1000;
}

int64_t meter_due_us(const struct meter *meter)
{
    return MIN(meter->next_sample_us, deadline_us(meter));
}

/* 0 where no cgroup counts it. */
static int64_t counted_cpu_us(const struct meter *meter)
{
    return counters_cpu_us() - meter->at_start.cpu_us;
}

static int64_t own_cpu_us(const struct meter *meter, int64_t counted_us)
{
    const struct proc_usage *first = &meter->at_start.procs, *last = &meter->last_sample.procs;
    int64_t own_us =
        last->own.cpu_us - first->own.cpu_us + meter->reaped.cpu_user_us + meter->reaped.cpu_system_us;
    /* gVisor's clocks of single processes also run while those wait for a CPU. */
    if (gvisor_is_in_use())
        own_us = MIN(own_us, counted_us);
    /* While the others sleep, the cgroup's count is still the subprocess's alone. */
    return last->others.cpu_us == first->others.cpu_us ? MAX(own_us, counted_us) : own_us;
}

static void take_sample(struct meter *meter, int64_t counted_us, bool is_last)
{
    struct usage_sample now = usage_sample_take(meter->last_sample.disk_bytes);
    meter->last_sample.disk_bytes = now.disk_bytes;
    meter->most.disk_bytes = MAX(meter->most.disk_bytes, now.disk_bytes);
    meter->most.files = MAX(meter->most.files, now.files);
    meter->saw_full_disk |= now.disk_free_bytes == 0;
    if (meter->shared) {
        meter->last_sample.procs = proc_usage_read(meter->tree, is_last);
        const struct tree_usage *own = &meter->last_sample.procs.own;
        now.memory = now.memory == CHANNEL_NO_VALUE ? own->memory : MIN(now.memory, own->memory);
        if (own->most_resident > meter->at_start.procs.own.most_resident)
            meter->most.resident = MAX(meter->most.resident, own->most_own);
    }
    meter->most.memory = MAX(meter->most.memory, now.memory);
    meter->most.cpu_us = MAX(meter->most.cpu_us, own_cpu_us(meter, counted_us));
}

static enum end_reason passed_limit(const struct meter *meter)
{
    if (!meter->shared && exceeds(meter->most.memory, meter->limits.memory_bytes))
        return END_MEMORY;
    if (exceeds((meter->most.cpu_us + 999) / 1000, meter->limits.cpu_ms))
        return END_CPU_TIME;
    return END_EXITED;
}

enum end_reason meter_check(struct meter *meter)
{
    int64_t now = clock_now_us();
    if (now >= deadline_us(meter))
        return END_TIMEOUT;
    if (now < meter->next_sample_us)
        return END_EXITED;

    int64_t cpu_us = counted_cpu_us(meter);
    bool idle = cpu_us - meter->last_sample.cpu_us < IDLE_CPU_US;
    meter->last_sample.cpu_us = cpu_us;
    meter->sample_interval_us =
        idle ? MIN(2 * meter->sample_interval_us, IDLE_INTERVAL_US) : BUSY_INTERVAL_US;
    take_sample(meter, cpu_us, false);
    int64_t rest_us = meter->shared ? MIN((clock_now_us() - now) * REST_PER_PROC_SCAN, IDLE_INTERVAL_US) : 0;
    meter->next_sample_us = now + MAX(meter->sample_interval_us, rest_us);
    return passed_limit(meter);
}

bool meter_is_to_blame(const struct meter *meter, int64_t memory)
{
    int64_t others_gain =
        proc_usage_read(meter->tree, false).others.memory - meter->at_start.procs.others.memory;
    return 2 * others_gain <= memory - meter->at_start.sample.memory;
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
    if (!meter->stopped_us)
        meter->stopped_us = clock_now_us();
}

static void add_cpu(struct subprocess_usage *usage, int64_t us, struct cpu_split before,
                    struct cpu_split after)
{
    double user = (double)MAX(after.user - before.user, 0), system = (double)(after.system - before.system);
    int64_t system_us = system > 0 ? (int64_t)((double)us * system / (user + system)) : 0;
    usage->cpu_system_us += system_us;
    usage->cpu_user_us += us - system_us;
}

/* A child whose parent ignores SIGCHLD is never waited for, and nor is a process that lives on. */
static void add_unreaped_cpu(const struct meter *meter, struct subprocess_usage *usage)
{
    const struct tree_usage *first = &meter->at_start.procs.own, *last = &meter->last_sample.procs.own;
    /* What was reaped may have run since before the start, and gVisor counts too much for it. */
    if ((first->cpu_us > 0 || gvisor_is_in_use()) &&
        meter->most.cpu_us < usage->cpu_user_us + usage->cpu_system_us) {
        const struct cpu_split whole = {TAKE_AND_LEAVE(usage->cpu_user_us, 0),
                                        TAKE_AND_LEAVE(usage->cpu_system_us, 0)};
        add_cpu(usage, meter->most.cpu_us, (struct cpu_split){0}, whole);
    }
    int64_t missing_us = meter->most.cpu_us - usage->cpu_user_us - usage->cpu_system_us;
    if (missing_us > 0 && last->cpu_us > 0)
        add_cpu(usage, missing_us, first->cpu_split, last->cpu_split);
    else if (missing_us > 0)
        add_cpu(usage, missing_us, meter->at_start.cpu_split, counters_cpu_split());
}

/* Nothing tells whose files made the disk grow, so whatever the others wrote is taken off. */
static void add_bytes(const struct meter *meter, struct subprocess_usage *usage)
{
    const struct proc_usage *first = &meter->at_start.procs, *last = &meter->last_sample.procs;
    int64_t growth = meter->most.disk_bytes - meter->at_start.sample.disk_bytes;
    usage->write_bytes += MAX(growth - MAX(last->others.written_bytes - first->others.written_bytes, 0), 0);
    usage->read_bytes = MAX(usage->read_bytes + last->own.read_bytes - first->own.read_bytes, 0);
}

static int64_t others_least_memory(const struct meter *meter)
{
    const struct proc_usage *first = &meter->at_start.procs, *last = &meter->last_sample.procs;
    int64_t counted = MAX(meter->at_start.sample.memory - first->own.memory, 0);
    return MIN(counted, MIN(first->others.memory, last->others.memory));
}

/* The kernel does not count a tmpfs's refused writes. But the cgroup's peak bounds the size of its files. */
static unsigned reached_disk_limit(const struct meter *meter, int64_t peak)
{
    const int64_t free_bytes = meter->at_start.sample.disk_free_bytes;
    if (meter->saw_full_disk && free_bytes > 0)
        return REACHED_DISK;
    return peak == CHANNEL_NO_VALUE || peak >= free_bytes ? REACHED_DISK_PERHAPS : 0;
}

bool meter_suspects_oom_killer(const struct subprocess_end *end)
{
    return end->signal == SIGKILL || end->exit_code == EXIT_OF_A_KILLED_CHILD;
}

enum end_reason meter_finish(struct meter *meter, struct subprocess_end *end)
{
    take_sample(meter, counted_cpu_us(meter), true);
    int64_t peak = counters_peak();
    int64_t spike = meter->most.resident;
    /* Without a peak of the subprocess's own, nothing else keeps a mapped stdin out of the resident set. */
    if (peak <= meter->at_start.peak)
        spike = MAX(spike - stdin_file_bytes(), 0);
    if (peak != CHANNEL_NO_VALUE)
        spike = MIN(spike, peak - meter->most.files - others_least_memory(meter));

    struct subprocess_usage *usage = &end->usage;
    *usage = meter->reaped;
    usage->wall_us = meter->stopped_us - meter->started_us;
    usage->memory_peak_bytes = MAX(meter->most.memory, spike) + meter->inherited_bytes;
    add_bytes(meter, usage);
    add_unreaped_cpu(meter, usage);

    usage->reached_limits = reached_disk_limit(meter, peak);
    if (counters_refused_forks() > meter->at_start.refused_forks)
        usage->reached_limits |= REACHED_PIDS;

    bool failed = meter->shared ? meter_suspects_oom_killer(end) : end->exit_code != 0;
    if (failed && counters_oom_kills() > meter->at_start.oom_kills)
        return END_MEMORY;
    /* A peak that did not rise is an earlier subprocess's, and too loose a cap to fail this one. */
    if (peak > meter->at_start.peak && exceeds(spike, meter->limits.memory_bytes))
        return END_MEMORY;
    return passed_limit(meter);
}
