/* Adds up each tree's usage from /proc, for when the cgroup's counters hold several subprocesses. */
#pragma once

#include "worker/guest/agent/usage/counters.h"
#include "worker/guest/agent/usage/trees.h"

/* The usage of existing processes, and of the children that they have reaped. */
struct tree_usage {
    int64_t cpu_us;
    struct cpu_split cpu_split;
    int64_t memory;        /* resident, less mapped files. What processes share counts for each of them */
    int64_t most_resident; /* the highest peak of any one process */
    int64_t most_own;      /* that peak without mapped files */
    int64_t read_bytes;    /* from block devices */
    int64_t written_bytes; /* to anything */
};

struct proc_usage {
    struct tree_usage own, others;
};

/* The two counts of bytes are 0 unless `with_io`. */
struct proc_usage proc_usage_read(int tree, bool with_io);

void proc_usage_memory(int64_t memory[TREE_COUNT]);
