/* Summarizes what redis_observe() gives, for cluster.status, the dashboard and /metrics. Pure. */
#pragma once

#include "common/base/buffer.h"

#include <jansson.h>

enum {
    STEPS_A_MINUTE = 12,
};

/* Gives {now_ms, dispatchers, backlog}. `steps` adds {last_minute, history, failures (newest first)}. */
json_t *overview_of(const json_t *observation, int steps);

/* Leaves the latest `most` failures of one tenant. */
void overview_keep_failures_of(json_t *overview, struct slice tenant, size_t most);

/* Picks the fields of redis_list_sessions() that may be shown, which a session's variables may not. */
json_t *overview_sessions(const json_t *listed);

/* Appends the gauges of the whole cluster. */
void overview_expose(const json_t *overview, const json_t *workers, struct buffer *text);
