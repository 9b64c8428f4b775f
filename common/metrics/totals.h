/* The counters and histograms of the results that this process has published since it started. */
#pragma once

#include "common/base/map.h"
#include "common/metrics/sample.h"

/* Users choose these labels, so their number is bounded. Further ones are counted as FOLDED_LABEL. */
enum {
    MAX_LANGUAGE_LABELS = 64,
    MAX_TENANT_LABELS = 200,
};

#define FOLDED_LABEL "(other)"

enum {
    HISTOGRAM_BOUNDS = 19,
};

struct histogram {
    double counts[HISTOGRAM_BOUNDS + 1];
    double sum;
};

/* Zeroed is empty. */
struct result_totals {
    struct map jobs, codes, languages, tenants;
    struct histogram queue, run;
    double retried;
};

void totals_release(struct result_totals *totals);
void totals_add(struct result_totals *totals, const struct sample *sample);
/* CPU time does not come with a sample, since sandboxes also use it between jobs, and in jobs that are lost.
 */
void totals_add_cpu(struct result_totals *totals, struct slice tenant, double seconds);

void totals_expose(const struct result_totals *totals, struct buffer *text);
