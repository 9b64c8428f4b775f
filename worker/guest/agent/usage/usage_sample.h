/* One sample of the whole sandbox's memory and disk. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct disk_use {
    int64_t bytes, inodes;
    int64_t free_bytes; /* of the fullest part; 0 also if that can take no more files */
};

struct usage_sample {
    int64_t memory;   /* what memory_mib counts, or CHANNEL_NO_VALUE */
    int64_t off_disk; /* the part of `memory` that is shared, which can outlive every process */
    int64_t files;    /* page cache and inodes */
    int64_t disk_bytes, disk_free_bytes, disk_inodes;
};

/* `last_disk_bytes` comes from the previous sample. */
struct usage_sample usage_sample_take(int64_t last_disk_bytes);

/* The disk is the tmpfs at AGENT_DISK_DIR, or on an engine those added here. False for too many. */
bool disk_add_part(int fd);

struct disk_use disk_measure(void);
