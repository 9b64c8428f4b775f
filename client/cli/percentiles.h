/* Any number of durations in fixed memory: each falls in a bucket that is 1% wider than the one before. */
#pragma once

#include <stdint.h>

enum {
    PERCENTILE_BUCKETS = 2800, /* from a microsecond to two weeks */
};

/* Zeroed is empty. */
struct percentiles {
    uint64_t count;
    double most_ms;
    uint64_t in_bucket[PERCENTILE_BUCKETS];
};

void percentiles_add(struct percentiles *percentiles, double ms);

/* What `share` of them, from 0 to 1, were within. 0 if there are none. */
double percentiles_at(const struct percentiles *percentiles, double share);
