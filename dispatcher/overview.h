/* The cluster at a glance, from what store_observe() gives. Pure. docs/monitoring.md describes the fields. */
#pragma once

#include "common/base/buffer.h"

#include <jansson.h>

enum {
    STEPS_A_MINUTE = 12,
};

/* {now_ms, dispatchers, backlog}; and with `steps`, {last_minute, history, failures}, the latest failure
 * first. */
json_t *overview_of(const json_t *observation, int steps);

/* Leaves the latest `most` failures of one tenant. */
void overview_keep_failures_of(json_t *overview, struct slice tenant, size_t most);

/* What may be shown of the sessions that store_list_sessions() gives: a description has their variables too.
 */
json_t *overview_sessions(const json_t *listed);

/* Appends the gauges of the whole cluster. */
void overview_expose(const json_t *overview, const json_t *workers, struct buffer *text);
