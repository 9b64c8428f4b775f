/*
 * Counts the results that a member has published, for /metrics and for the cluster's history in Redis. The
 * history gets one report a second, so counting a job costs Redis nothing.
 */
#pragma once

#include "common/metrics/sample.h"
#include "common/redis/client.h"

struct result_statistics;

struct result_statistics *result_statistics_new(struct event_base *base, struct redis_client *redis);

/* Accepts NULL. */
void result_statistics_destroy(struct result_statistics *statistics);

/* Call it once the job is finished in Redis, so that no other member counts it too. Accepts a NULL sample. */
void result_statistics_count(struct result_statistics *statistics, const struct sample *sample);

/* Reports to Redis now, without waiting for the second to end. */
void result_statistics_report(struct result_statistics *statistics);

void result_statistics_expose(const struct result_statistics *statistics, struct buffer *text);
