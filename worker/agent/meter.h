/* Measures one task, and tells when it has passed its time or its memory. */
#pragma once

#include "worker/agent/counters.h"
#include "worker/channel/messages.h"

#include <stdbool.h>
#include <sys/resource.h>

struct meter {
    struct task_start limits;
    int64_t started_us, stopped_us;
    int64_t next_sample_us, sample_interval_us;

    struct {
        int64_t cpu_us;
        struct cpu_split cpu_split;
        int64_t oom_kills;
        int64_t peak;
        int64_t disk_bytes;
    } at_start;

    struct {
        int64_t cpu_us;
        int64_t disk_bytes;
    } last_sample;

    struct {
        int64_t memory;
        int64_t files; /* page cache and inodes */
        int64_t disk_bytes;
        int64_t resident; /* of any one process */
    } most;

    struct task_usage reaped;
};

void meter_start(struct meter *meter, const struct task_start *limits);

/* How long until meter_check() is due. */
int meter_wait_ms(const struct meter *meter);

/* The limit that the task has passed, or VERDICT_EXITED for none. */
enum task_verdict meter_check(struct meter *meter);

void meter_add_reaped(struct meter *meter, const struct rusage *usage);

/* The main process has ended. */
void meter_stop_clock(struct meter *meter);

/* Every process has been reaped. Like meter_check(), for what happened since the last one. */
enum task_verdict meter_finish(struct meter *meter, bool failed, struct task_usage *usage);
