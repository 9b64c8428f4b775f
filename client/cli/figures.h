/* What the results of many jobs add up to, in fixed memory. */
#pragma once

#include "client/cli/percentiles.h"
#include "common/base/buffer.h"

/* Zeroed is empty. */
struct figures {
    struct percentiles latency; /* from a job's record to its result */
    double cpu_ms;
};

void figures_add(struct figures *figures, struct slice result);

/* Appends nothing if no job got as far as a worker. */
void figures_describe(const struct figures *figures, struct buffer *text);

/* As "12 ms", "1.5 s", "3 min 20 s" or "2 h 05 min". */
void duration_append(struct buffer *text, double ms);
