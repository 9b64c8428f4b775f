/* A histogram of durations in fixed memory. Each bucket is 1% wider than the one before. */
#pragma once

#include <stdint.h>

enum {
    PERCENTILE_BUCKETS = 2800, /* from a microsecond to two weeks */
};

/* Start zeroed. */
struct percentiles {
    uint64_t count;
    double most_ms;
    uint64_t in_bucket[PERCENTILE_BUCKETS];
};

void percentiles_add(struct percentiles *percentiles, double ms);

/* Returns the duration that `share` of the samples, from 0 to 1, were within. 0 without samples. */
double percentiles_at(const struct percentiles *percentiles, double share);
