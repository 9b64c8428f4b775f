/*
 * A flow's window: how many of its jobs may wait in Redis. Started jobs do not count, so the window never
 * keeps a slot idle. It shrinks as flows and tenants get many, which keeps their sum small. Pure.
 */
#pragma once

#include "dispatcher/flows/flow.h"

enum {
    MAX_ACTIVE_TENANTS = 4096,
    MAX_ACTIVE_FLOWS = 65536, /* beyond it, a tenant that has a flow gets no other */
    MAX_STARTED_JOBS = 8192,  /* of a tenant; beyond it they count, since polls start without a slot */
};

/* Whether a flow may admit one more job. For a tenant, whether it may have one more flow. */
bool window_has_room(const struct flow_table *table, const struct flow *flow);

/* Whether there is so much room that it is worth going back to Kafka. */
bool window_runs_low(const struct flow_table *table, const struct flow *flow);

/* Returns the waiting job whose start will let some deferred record in, or NULL. */
const struct admitted_job *window_find_job_to_await(const struct flow_table *table, const struct flow *flow);
