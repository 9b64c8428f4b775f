#include "dispatcher/flows/flow.h"

#include "common/alloc/alloc.h"
#include "common/base/cleanup.h"

#include <inttypes.h>
#include <stdio.h>

static struct flow_key tenant_key_of(const struct flow_key *key)
{
    struct flow_key tenant = {0};
    memcpy(tenant.name, key->name, TENANT_NAME_SIZE - 1);
    return tenant;
}

struct flow *flow_find(const struct flow_table *table, const char *name)
{
    return map_find(&table->flows, name);
}

struct flow *flow_find_tenant(const struct flow_table *table, const struct flow_key *key)
{
    return flow_find(table, tenant_key_of(key).name);
}

static struct flow *flow_new(struct flow_table *table, const struct flow_key *key, struct flow *tenant)
{
    struct flow *flow = NEW(struct flow);
    flow->key = *key;
    flow->tenant = tenant;
    TAILQ_INIT(&flow->jobs);
    if (tenant)
        LIST_INSERT_HEAD(&tenant->children, flow, sibling_link);
    else
        LIST_INSERT_HEAD(&table->tenants, flow, sibling_link);
    alloc_require(map_insert(&table->flows, &flow->entry, flow->key.name, flow));
    return flow;
}

struct flow *flow_get(struct flow_table *table, const struct flow_key *key)
{
    struct flow *flow = flow_find(table, key->name);
    if (flow)
        return flow;
    struct flow_key tenant_key = tenant_key_of(key);
    struct flow *tenant = flow_find(table, tenant_key.name);
    if (!tenant)
        tenant = flow_new(table, &tenant_key, NULL);
    return strcmp(key->name, tenant_key.name) == 0 ? tenant : flow_new(table, key, tenant);
}

static void settle_one(struct flow_table *table, struct flow *flow)
{
    bool is_active = flow->waiting.jobs > 0 || flow->is_deferred || flow->active_flows > 0;
    int change = is_active - TAKE_AND_LEAVE(flow->is_active, is_active);
    if (flow->tenant) {
        flow->tenant->active_flows += change;
        table->active_flows += change;
    } else {
        table->active_tenants += change;
    }
    if (is_active || flow->is_unsaved || !TAILQ_EMPTY(&flow->jobs) || !LIST_EMPTY(&flow->children))
        return;
    LIST_REMOVE(flow, sibling_link);
    map_remove(&table->flows, &flow->entry);
    free(flow);
}

void flow_settle(struct flow_table *table, struct flow *flow)
{
    struct flow *tenant = flow->tenant;
    settle_one(table, flow);
    if (tenant)
        settle_one(table, tenant);
}

void flow_note_unsaved(struct flow_table *table, struct flow *flow)
{
    if (!TAKE_AND_LEAVE(flow->is_unsaved, true))
        TAILQ_INSERT_TAIL(&table->unsaved, flow, unsaved_link);
}

void flow_open_range(struct flow_table *table, struct flow *flow, struct deferred_range range)
{
    if (!TAKE_AND_LEAVE(flow->is_deferred, true))
        TAILQ_INSERT_TAIL(&table->deferred, flow, deferred_link);
    flow->range = range;
    flow_note_unsaved(table, flow);
    flow_settle(table, flow);
}

void flow_close_range(struct flow_table *table, struct flow *flow)
{
    flow->is_deferred = false;
    flow->range = (struct deferred_range){0};
    TAILQ_REMOVE(&table->deferred, flow, deferred_link);
    flow_note_unsaved(table, flow);
    flow_settle(table, flow);
}

static void add_to_load(struct job_load *load, const struct admitted_job *job, int sign)
{
    load->jobs += sign;
    load->bytes += sign * job->size;
}

static void count_job(struct flow_table *table, const struct admitted_job *job, int sign)
{
    if (job->state == JOB_READ_AHEAD) {
        add_to_load(&table->read_ahead, job, sign);
        return;
    }
    if (job->state == JOB_WAITING)
        add_to_load(&table->waiting, job, sign);
    for (struct flow *flow = job->flow; flow; flow = flow->tenant)
        add_to_load(job->state == JOB_WAITING ? &flow->waiting : &flow->started, job, sign);
}

static void link_job(struct flow_table *table, struct admitted_job *job)
{
    if (job->state == JOB_WAITING)
        TAILQ_INSERT_HEAD(&job->flow->jobs, job, link);
    else
        TAILQ_INSERT_TAIL(&job->flow->jobs, job, link);
    count_job(table, job, 1);
}

static void unlink_job(struct flow_table *table, struct admitted_job *job)
{
    if (job->flow->wakes_at == job)
        job->flow->wakes_at = NULL;
    TAILQ_REMOVE(&job->flow->jobs, job, link);
    count_job(table, job, -1);
}

struct admitted_job *flow_add_job(struct flow_table *table, struct flow *flow, int64_t offset, int64_t size,
                                  enum admitted_state state)
{
    struct admitted_job *job = NEW(struct admitted_job);
    *job = (struct admitted_job){.flow = flow, .offset = offset, .size = size, .state = state};
    link_job(table, job);
    TAILQ_INSERT_TAIL(&table->unnumbered, job, unnumbered_link);
    table->job_count++;
    flow->wakes_at = NULL;
    flow_settle(table, flow);
    return job;
}

void flow_number_job(struct flow_table *table, struct admitted_job *job, int64_t number)
{
    TAILQ_REMOVE(&table->unnumbered, job, unnumbered_link);
    snprintf(job->number, sizeof job->number, "%" PRId64, number);
    alloc_require(map_insert(&table->jobs, &job->entry, job->number, job));
}

struct admitted_job *flow_find_job(const struct flow_table *table, int64_t number)
{
    char text[JOB_NUMBER_SIZE];
    snprintf(text, sizeof text, "%" PRId64, number);
    return map_find(&table->jobs, text);
}

void flow_start_job(struct flow_table *table, struct admitted_job *job)
{
    unlink_job(table, job);
    job->state = JOB_STARTED;
    link_job(table, job);
    flow_settle(table, job->flow);
}

void flow_remove_job(struct flow_table *table, struct admitted_job *job)
{
    unlink_job(table, job);
    if (job->number[0])
        map_remove(&table->jobs, &job->entry);
    else
        TAILQ_REMOVE(&table->unnumbered, job, unnumbered_link);
    table->job_count--;
    flow_settle(table, job->flow);
    free(job);
}
