/* The sandbox's disk: one tmpfs at AGENT_DISK_DIR, or on an engine one for each writable place. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct disk_use {
    int64_t bytes, inodes;
    int64_t free_bytes; /* of the fullest part; 0 also if that can take no more files */
};

/* Takes a descriptor of one of several parts. False if there are too many. */
bool disk_add_part(int fd);

struct disk_use disk_measure(void);
