/* Measures a job, or a background subprocess during a watch, and tells when it has passed a limit. */
#pragma once

#include "worker/guest/agent/usage/proc_usage.h"
#include "worker/guest/agent/usage/usage_sample.h"

#include <sys/resource.h>

struct meter {
    int tree;
    bool shared; /* the cgroup also counts background subprocesses */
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
    int64_t inherited_bytes; /* the template's memory, which a cold start would have been charged for */
    struct subprocess_usage reaped;
};

void meter_start(struct meter *meter, int tree, struct subprocess_limits limits);

/* When meter_check() is due. */
int64_t meter_due_us(const struct meter *meter);

/* The limit that the subprocess has passed, or END_EXITED for none. */
enum end_reason meter_check(struct meter *meter);

/* Whether this subprocess caused most of the sandbox's growth to `memory`. */
bool meter_is_to_blame(const struct meter *meter, int64_t memory);

void meter_add_reaped(struct meter *meter, const struct rusage *usage);

/* Call it when the main process or the watch ends. Only the first call counts. */
void meter_stop_clock(struct meter *meter);

/* Whether the subprocess ended as the out-of-memory killer would end it. */
bool meter_suspects_oom_killer(const struct subprocess_end *end);

/* Like meter_check(), for what happened since the last one. Fills in `end->usage`. */
enum end_reason meter_finish(struct meter *meter, struct subprocess_end *end);
