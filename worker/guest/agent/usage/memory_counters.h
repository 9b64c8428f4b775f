/* The memory in use, as Linux (counters.h) or gVisor (gvisor.h) counts it, in bytes. */
#pragma once

#include <stdint.h>

struct memory_counters {
    int64_t anonymous;
    int64_t cache;  /* every file's pages, `shared` included */
    int64_t shared; /* tmpfs, memfd, System V and shared anonymous mappings */
};
