#include "common/member/result_statistics.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/metrics/activity.h"
#include "common/metrics/totals.h"
#include "common/redis/observation.h"

enum {
    REPORT_MS = 1000,
};

struct result_statistics {
    struct store *store;
    struct totals totals;
    struct activity activity; /* these two have what is not yet reported */
    struct failures failures;
    struct trigger *report;
};

/* What cannot be reported is dropped: it would show later as a peak that never was. */
void result_statistics_report(struct result_statistics *result_statistics)
{
    AUTO_JSON json_t *counts = activity_to_json(&result_statistics->activity);
    AUTO_JSON json_t *failures = failures_to_json(&result_statistics->failures);
    if (store_is_joined(result_statistics->store) && json_object_size(counts) + json_array_size(failures) > 0)
        store_report_activity(result_statistics->store, counts, failures);
    result_statistics->activity = (struct activity){0};
    result_statistics->failures.seen = 0;
}

static void on_report_due(void *context)
{
    result_statistics_report(context);
}

void result_statistics_count(struct result_statistics *result_statistics, const struct sample *sample)
{
    if (!sample)
        return;
    totals_add(&result_statistics->totals, sample);
    activity_add(&result_statistics->activity, sample);
    failures_add(&result_statistics->failures, sample);
    trigger_after_at_most(result_statistics->report, REPORT_MS);
}

void result_statistics_expose(const struct result_statistics *result_statistics, struct buffer *text)
{
    totals_expose(&result_statistics->totals, text);
}

struct result_statistics *result_statistics_new(struct event_base *base, struct store *store)
{
    struct result_statistics *result_statistics = NEW(struct result_statistics);
    result_statistics->store = store;
    result_statistics->report = trigger_new(base, on_report_due, result_statistics);
    return result_statistics;
}

void result_statistics_destroy(struct result_statistics *result_statistics)
{
    if (!result_statistics)
        return;
    trigger_destroy(result_statistics->report);
    totals_release(&result_statistics->totals);
    free(result_statistics);
}
