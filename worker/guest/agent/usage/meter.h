/* Measures one subprocess over a stretch of time, and tells when it has passed its time or its memory. */
#pragma once

#include "worker/guest/agent/usage/proc_usage.h"
#include "worker/guest/agent/usage/usage_sample.h"

#include <sys/resource.h>

struct meter {
    int tree;
    bool shared; /* the cgroup counts more than this subprocess's stretch */
    struct subprocess_limits limits;
    int64_t started_us, stopped_us;
    int64_t next_sample_us, sample_interval_us;

    struct {
        int64_t cpu_us;
        struct cpu_split cpu_split;
        int64_t oom_kills, refused_forks;
        int64_t peak;
        struct usage_sample sample;
        struct proc_usage procs;
    } at_start;

    struct {
        int64_t cpu_us;
        int64_t disk_bytes;
        struct proc_usage procs;
    } last_sample;

    struct {
        int64_t cpu_us;
        int64_t memory;
        int64_t files; /* page cache and inodes */
        int64_t disk_bytes;
        int64_t resident; /* of any one process */
    } most;

    bool saw_full_disk;
    int64_t inherited_bytes; /* in no cgroup of the subprocess's, but a cold start would have taken as much */
    struct subprocess_usage reaped;
};

void meter_start(struct meter *meter, int tree, struct subprocess_limits limits);

/* When meter_check() is due. */
int64_t meter_due_us(const struct meter *meter);

/* The limit that the subprocess has passed, or END_EXITED for none. */
enum end_reason meter_check(struct meter *meter);

/* Whether this subprocess, rather than the others, took most of what the sandbox has gained to reach
 * `memory`. */
bool meter_is_to_blame(const struct meter *meter, int64_t memory);

void meter_add_reaped(struct meter *meter, const struct rusage *usage);

/* The main process has ended, or the watch has. Only the first call counts. */
void meter_stop_clock(struct meter *meter);

/* Whether it ended as the kernel's out-of-memory killer would end it. */
bool meter_suspects_oom_killer(const struct subprocess_end *end);

/* Like meter_check(), for what happened since the last one. Fills in `end->usage`. */
enum end_reason meter_finish(struct meter *meter, struct subprocess_end *end);
