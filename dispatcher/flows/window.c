#include "dispatcher/flows/window.h"

#include <sys/param.h>

enum {
    FULL_WINDOWS = 4, /* so many flows of a tenant, and so many tenants, have whole windows */
    LEAST_JOBS = 8,   /* fewer would cost a fetch from Kafka for nearly every job */

    /* One job may pass a window's bytes, so the sums need bounds of their own. Each is in windows. */
    TENANT_BYTES = 8,
    PARTITION_BYTES = 32,
    STARTED_BYTES = 8,
};

static int64_t share_of(int64_t whole, int64_t sharers)
{
    return sharers <= FULL_WINDOWS ? whole : whole * FULL_WINDOWS / sharers;
}

static struct job_load window_of(const struct flow_table *table, const struct flow *flow)
{
    const struct job_load *whole = &table->limits.window;
    int64_t flows = flow->tenant->active_flows, tenants = table->active_tenants;
    return (struct job_load){
        .jobs = MAX(share_of(share_of(whole->jobs, tenants), flows), MIN(whole->jobs, LEAST_JOBS)),
        .bytes = MAX(share_of(share_of(whole->bytes, tenants), flows), 1),
    };
}

static struct job_load counted_load(const struct flow_table *table, const struct flow *flow)
{
    const struct job_load *started = &flow->tenant->started;
    if (started->jobs < MAX_STARTED_JOBS && started->bytes < STARTED_BYTES * table->limits.window.bytes)
        return flow->waiting;
    return (struct job_load){flow->waiting.jobs + flow->started.jobs,
                             flow->waiting.bytes + flow->started.bytes};
}

static bool has_too_many_bytes(const struct flow_table *table, const struct flow *tenant)
{
    int64_t window = table->limits.window.bytes;
    return tenant->waiting.jobs > 0 && (tenant->waiting.bytes >= TENANT_BYTES * window ||
                                        table->waiting.bytes >= PARTITION_BYTES * window);
}

static bool is_below(struct job_load load, struct job_load bound)
{
    return load.jobs < bound.jobs && load.bytes < bound.bytes;
}

static bool is_within_half(struct job_load load, struct job_load bound)
{
    return load.jobs <= bound.jobs / 2 && load.bytes <= bound.bytes / 2;
}

bool window_has_room(const struct flow_table *table, const struct flow *flow)
{
    if (!flow->tenant)
        return flow->active_flows == 0 ||
               (flow->active_flows < table->limits.tenant_flows && table->active_flows < MAX_ACTIVE_FLOWS);
    /* While the whole partition fits in one window, no flow is held to a share. */
    bool is_uncrowded = is_below(table->waiting, table->limits.window);
    return !has_too_many_bytes(table, flow->tenant) &&
           is_below(counted_load(table, flow), is_uncrowded ? table->limits.window : window_of(table, flow));
}

bool window_runs_low(const struct flow_table *table, const struct flow *flow)
{
    return window_has_room(table, flow) &&
           (!flow->tenant || is_within_half(counted_load(table, flow), window_of(table, flow)));
}

const struct admitted_job *window_find_job_to_await(const struct flow_table *table, const struct flow *flow)
{
    if (!flow->tenant || flow->waiting.jobs == 0 || (flow->is_deferred && window_runs_low(table, flow)))
        return NULL;
    /* Jobs start from the oldest, so the awaited job is the newest one that half a window cannot hold. */
    const struct admitted_job *job = TAILQ_FIRST(&flow->jobs);
    if (flow->is_deferred) {
        struct job_load window = window_of(table, flow), later = {1, job->size};
        while (later.jobs < flow->waiting.jobs && is_within_half(later, window)) {
            job = TAILQ_NEXT(job, link);
            later = (struct job_load){later.jobs + 1, later.bytes + job->size};
        }
        return job;
    }
    bool holds_up_others =
        table->is_scan_stalled || flow->tenant->is_deferred || has_too_many_bytes(table, flow->tenant);
    return holds_up_others ? job : NULL;
}
