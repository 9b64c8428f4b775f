#include "client/cli/batch/percentiles.h"

#include <math.h>

static const double least_ms = 0.001, growth = 1.01;

void percentiles_add(struct percentiles *percentiles, double ms)
{
    double bucket = ceil(log(fmax(ms, least_ms) / least_ms) / log(growth));
    percentiles->in_bucket[(int)fmin(bucket, PERCENTILE_BUCKETS - 1)]++;
    percentiles->count++;
    percentiles->most_ms = fmax(percentiles->most_ms, ms);
}

double percentiles_at(const struct percentiles *percentiles, double share)
{
    uint64_t seen = 0;
    for (int bucket = 0; bucket < PERCENTILE_BUCKETS; bucket++) {
        seen += percentiles->in_bucket[bucket];
        if (seen > 0 && (double)seen >= share * (double)percentiles->count)
            return fmin(least_ms * pow(growth, bucket), percentiles->most_ms);
    }
    return 0;
}
