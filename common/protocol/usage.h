/* The resources that a program and all its children used: the result's `usage`. */
#pragma once

#include <jansson.h>
#include <stdint.h>

enum {
    USAGE_UNKNOWN = -1, /* null in the result */
};

struct usage {
    int64_t wall_us;
    int64_t cpu_user_us;
    int64_t cpu_system_us;
    int64_t memory_peak_bytes; /* without page cache */
    int64_t read_bytes;
    int64_t write_bytes;
};

/* Sums, but the greater of the peaks. What is unknown in either is unknown in the total. */
void usage_add(struct usage *total, const struct usage *more);

json_t *usage_to_json(const struct usage *usage);
