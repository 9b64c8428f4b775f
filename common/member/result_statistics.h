/*
 * Counts the results that a member has published: for good, for /metrics, and for a second at a time, which
 * it then adds to the cluster's history in Redis. A job itself costs Redis nothing.
 */
#pragma once

#include "common/metrics/sample.h"
#include "common/redis/store.h"

struct result_statistics;

struct result_statistics *result_statistics_new(struct event_base *base, struct store *store);

/* Accepts NULL. */
void result_statistics_destroy(struct result_statistics *result_statistics);

/*
 * For a result whose job Redis has let go of, so that no other member will publish it again. Accepts a NULL
 * sample.
 */
void result_statistics_count(struct result_statistics *result_statistics, const struct sample *sample);

/* Does not wait for the second to end. */
void result_statistics_report(struct result_statistics *result_statistics);

void result_statistics_expose(const struct result_statistics *result_statistics, struct buffer *text);
