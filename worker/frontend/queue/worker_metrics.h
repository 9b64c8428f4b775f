/* A worker's /metrics. */
#pragma once

#include "common/member/member.h"
#include "worker/executor/executor.h"

struct worker_metrics {
    struct executor *executor;
    struct cluster_member *member;
};

/* Makes the member's totals the executor's CPU sink, and serves the route. `metrics` outlives the member. */
void worker_metrics_start(struct worker_metrics *metrics);
