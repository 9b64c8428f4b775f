/* The bound on the memory of all a worker's sandboxes, and what a runtime measures against it, in bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The machine, or a cgroup with a limit that the sandboxes share with other processes. */
struct host_memory {
    int64_t size;      /* 0 if it is unknown */
    int64_t available; /* free, or holding what the kernel can reclaim */
};

struct runtime_memory {
    int64_t bound;
    struct host_memory host; /* the one that is closest to full */

    /* The rest is known only where one cgroup holds all the sandboxes. */
    bool has_cgroup;
    bool is_exhausted; /* the kernel is refusing memory because of the bound */
    bool is_unsettled; /* much more may be in use, which a later measure will tell */
    int64_t used;      /* without the agents, and without what the kernel can reclaim */
    int64_t uncertain; /* kernel memory that is left out of `used`, although it may be no cache */
    int64_t templates; /* their part of `used`, which is measured only from the mark `restrain` on */
};

/* What happens as the memory in use rises toward the bound, from the lowest mark to the highest. */
struct memory_marks {
    int64_t restrain;   /* the largest tenant gets a limit of its own */
    int64_t shortage;   /* the worker takes no new session or stateless job */
    int64_t eviction;   /* the largest tenant's largest sandbox is ended */
    int64_t tenant_cap; /* the largest tenant's limit stops it here, and the rest is left to the others */
    int64_t throttle;   /* cgroup v2 slows down whoever allocates, so that the kernel need not kill */
};

struct memory_marks memory_marks_of(int64_t bound);

/* `setting_mib` is --memory-mib. `usable` is the size of the machine, or of the worker's cgroup if less. */
int64_t memory_bound_of(int64_t setting_mib, int64_t usable);

/* What is kept free on a host, for the worker itself and for whatever else runs there. */
int64_t host_memory_reserve(struct host_memory host);

/* Returns the one with less room above its reserve. */
struct host_memory host_memory_tighter(struct host_memory a, struct host_memory b);

/* The machine that the worker runs on. */
struct host_memory host_memory_of_machine(void);
int64_t machine_memory_bytes(void);
