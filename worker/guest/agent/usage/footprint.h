/* One sample of the whole sandbox's memory and disk. */
#pragma once

#include <stdint.h>

struct footprint {
    int64_t memory;   /* what memory_mib counts, or CHANNEL_NO_VALUE */
    int64_t off_disk; /* the part of it that is shared memory, which can outlive every process */
    int64_t files;    /* page cache and inodes */
    int64_t disk_bytes, disk_free_bytes;
};

/* `last_disk_bytes` is the sample before's. */
struct footprint footprint_take(int64_t last_disk_bytes);
