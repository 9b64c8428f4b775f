/*
 * Counts the results that a member has published, for /metrics and for the cluster's history in Redis. The
 * history gets one report a second, so counting a job costs Redis nothing.
 */
#pragma once

#include "common/metrics/activity.h"
#include "common/metrics/totals.h"
#include "common/redis/client.h"

/* Start from a zeroed one. */
struct result_statistics {
    struct redis_client *redis;
    struct result_totals totals;
    struct activity activity; /* these two have what is not yet reported */
    struct failures failures;
    struct trigger *report;
};

void result_statistics_open(struct result_statistics *statistics, struct event_base *base,
                            struct redis_client *redis);
void result_statistics_close(struct result_statistics *statistics);

/* Call it once the job is finished in Redis, so that no other member counts it too. Accepts a NULL sample. */
void result_statistics_count(struct result_statistics *statistics, const struct sample *sample);

/* Reports to Redis now, without waiting for the second to end. */
void result_statistics_report(struct result_statistics *statistics);
