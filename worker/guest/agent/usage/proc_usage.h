/* What each tree uses, added up from /proc, for when the cgroup's counters hold several subprocesses
 * together. */
#pragma once

#include "worker/guest/agent/usage/counters.h"
#include "worker/guest/agent/usage/trees.h"

/* Of the processes that are there, with the children that they have reaped. */
struct share {
    int64_t cpu_us;
    struct cpu_split cpu_split;
    int64_t memory;        /* resident, less mapped files. What processes share counts for each of them */
    int64_t most_resident; /* the most that any one has ever had, */
    int64_t most_own;      /* and that without its mapped files */
    int64_t read_bytes;    /* from block devices */
    int64_t written_bytes; /* to anything */
};

struct census {
    struct share own, others;
};

/* The two counts of bytes are 0 unless `with_io`. */
struct census census_take(int tree, bool with_io);

void census_memory(int64_t memory[TREE_COUNT]);
