/* The scripts that serve monitoring, as typed calls. See calls.h for the rules. No job waits for these. */
#pragma once

#include "common/redis/calls.h"

enum {
    HISTORY_STEP_MS = 5000, /* as in lib/history.lua */
    HISTORY_STEPS = 180,
};

/* Adds to the cluster's history. Both are as in common/metrics/activity.h. */
void store_report_activity(struct store *store, const json_t *counts, const json_t *failures);

/* `unread` has, for each of this dispatcher's partitions by name, how many records Kafka has yet to give. */
void store_report_backlog(struct store *store, const json_t *unread);

/*
 * Gives {now_ms, dispatchers, topics: {TOPIC: {kafka, redis, age_ms}}, history: [{step, backlog?, COUNT...}],
 * failures: [{at_ms, ...}]}. The history goes back `steps` before the current one; with 0, there is none, and
 * no failures. Both lists end with the latest.
 */
void store_observe(struct store *store, int steps, store_list_fn *observed, void *context);
