#include "common/member/result_statistics.h"

#include "common/json/text.h"
#include "common/redis/calls.h"

enum {
    REPORT_MS = 1000,
};

/* Counts that cannot be reported now are dropped: later they would show as a peak that never was. */
void result_statistics_report(struct result_statistics *statistics)
{
    AUTO_JSON json_t *counts = activity_to_json(&statistics->activity);
    AUTO_JSON json_t *failures = failures_to_json(&statistics->failures);
    if (redis_is_joined(statistics->redis) && json_object_size(counts) + json_array_size(failures) > 0)
        redis_report_activity(statistics->redis, counts, failures);
    statistics->activity = (struct activity){0};
    statistics->failures.seen = 0;
}

static void on_report_due(void *context)
{
    result_statistics_report(context);
}

void result_statistics_count(struct result_statistics *statistics, const struct sample *sample)
{
    if (!sample)
        return;
    totals_add(&statistics->totals, sample);
    activity_add(&statistics->activity, sample);
    failures_add(&statistics->failures, sample);
    trigger_after_at_most(statistics->report, REPORT_MS);
}

void result_statistics_open(struct result_statistics *statistics, struct event_base *base,
                            struct redis_client *redis)
{
    statistics->redis = redis;
    statistics->report = trigger_new(base, on_report_due, statistics);
}

void result_statistics_close(struct result_statistics *statistics)
{
    trigger_destroy(statistics->report);
    totals_release(&statistics->totals);
}
