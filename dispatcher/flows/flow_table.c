#include "dispatcher/flows/flow_table.h"

#include "common/base/cleanup.h"
#include "common/base/list.h"
#include "dispatcher/flows/window.h"

#include <stdio.h>
#include <sys/param.h>

/* The flow of jobs that were admitted before there were flows. No record has it. */
static const struct flow_key unknown_flow = {"unknown tenant  :unknown flow"};

void flow_table_init(struct flow_table *table, struct flow_limits limits)
{
    *table = (struct flow_table){.limits = limits};
    TAILQ_INIT(&table->deferred);
    TAILQ_INIT(&table->unsaved);
    TAILQ_INIT(&table->unnumbered);
}

static void discard_range(UNUSED void *context, UNUSED const char *name,
                          UNUSED const struct deferred_range *range)
{
}

void flow_table_release(struct flow_table *table)
{
    flow_table_forget_jobs(table);
    flow_table_skip_to(table, INT64_MAX);
    flow_table_save_ranges(table, discard_range, NULL);
    flow_table_init(table, table->limits);
}

/* Passes. */

static bool range_has(const struct flow *flow, int64_t offset)
{
    return flow && flow->is_deferred && flow->range.resume <= offset && offset <= flow->range.last;
}

/* Returns the tenant or the flow that has deferred the record, or NULL. */
static struct flow *find_holder(const struct flow_table *table, const struct flow_key *key, int64_t offset)
{
    struct flow *flow = flow_find(table, key->name);
    struct flow *tenant = flow ? flow->tenant : flow_find_tenant(table, key);
    return range_has(tenant, offset) ? tenant : range_has(flow, offset) ? flow : NULL;
}

/* Whether the pass has seen each record of the range so far, and left none behind. */
static bool is_in_pass(const struct flow_table *table, const struct flow *flow)
{
    return flow->range.resume >= table->pass_from && flow->skipped_in != table->pass;
}

static void resume_at(struct flow_table *table, struct flow *flow, int64_t offset)
{
    flow->range.resume = offset;
    if (offset > flow->range.last)
        flow_close_range(table, flow);
}

/* A NULL holder is the unread part. */
static void take_from(struct flow_table *table, struct flow *holder, int64_t offset)
{
    if (!holder) {
        table->scanned = offset + 1;
        return;
    }
    table->deferred_count = MAX(table->deferred_count - 1, 0);
    flow_note_unsaved(table, holder);
    resume_at(table, holder, offset + 1);
}

static void defer_to(struct flow_table *table, struct flow *flow, int64_t offset)
{
    struct deferred_range range = flow->is_deferred ? flow->range : (struct deferred_range){.resume = offset};
    range.last = offset;
    flow_open_range(table, flow, range);
    flow->skipped_in = table->pass;
    table->deferred_count++;
}

/* Returns who must keep a record that `holder` has, which may be `holder` itself, or NULL to admit it. */
static struct flow *choose_holder(const struct flow_table *table, struct flow *flow,
                                  const struct flow *holder)
{
    struct flow *tenant = flow->tenant;
    if (holder == flow)
        return window_has_room(table, flow) ? NULL : flow;
    if ((!holder && tenant->is_deferred) || (!flow->is_active && !window_has_room(table, tenant)))
        return tenant;
    return flow->is_deferred || !window_has_room(table, flow) ? flow : NULL;
}

void flow_table_begin_pass(struct flow_table *table, int64_t from)
{
    table->pass++;
    table->pass_from = from;
}

enum flow_action flow_table_offer(struct flow_table *table, const struct flow_key *key, int64_t offset)
{
    struct flow *holder = NULL;
    if (offset < table->scanned) {
        holder = find_holder(table, key, offset);
        if (!holder || !is_in_pass(table, holder))
            return FLOW_GO_ON;
    } else if (table->active_tenants >= MAX_ACTIVE_TENANTS) {
        const struct flow *tenant = flow_find_tenant(table, key);
        if ((table->is_scan_stalled = !tenant || !tenant->is_active))
            return FLOW_STOP;
    } else {
        table->is_scan_stalled = false;
    }

    struct flow *flow = flow_get(table, key), *next = choose_holder(table, flow, holder);
    if (next && next == holder) {
        holder->range.resume = offset;
        holder->skipped_in = table->pass;
    } else if (next) {
        defer_to(table, next, offset);
        take_from(table, holder, offset);
    }
    if (next != flow)
        flow_settle(table, flow);
    return next ? FLOW_GO_ON : FLOW_ADMIT;
}

void flow_table_admit(struct flow_table *table, const struct flow_key *key, int64_t offset, int64_t size)
{
    flow_add_job(table, flow_get(table, key), offset, size, JOB_WAITING);
    take_from(table, offset < table->scanned ? find_holder(table, key, offset) : NULL, offset);
}

/* Redis need not learn of these steps: a range that starts too early still has the same records. */
void flow_table_end_pass(struct flow_table *table, int64_t to)
{
    table->scanned = MAX(table->scanned, to);
    TAILQ_FOREACH_SAFE (flow, &table->deferred, deferred_link)
        if (is_in_pass(table, flow) && flow->range.resume < to)
            resume_at(table, flow, to);
}

const struct flow *flow_table_choose_flow(struct flow_table *table)
{
    struct flow *flow;
    TAILQ_FOREACH (flow, &table->deferred, deferred_link) {
        if (window_runs_low(table, flow)) {
            TAILQ_REMOVE(&table->deferred, flow, deferred_link);
            TAILQ_INSERT_TAIL(&table->deferred, flow, deferred_link);
            return flow;
        }
    }
    return NULL;
}

int64_t flow_table_resume_point(const struct flow_table *table, const struct flow_key *key)
{
    const struct flow *flow = flow_find(table, key->name);
    return flow && flow->is_deferred && window_has_room(table, flow) ? flow->range.resume : NO_OFFSET;
}

bool flow_table_is_deferred(const struct flow_table *table, const struct flow_key *key, int64_t offset)
{
    return find_holder(table, key, offset) != NULL;
}

void flow_table_admit_ahead(struct flow_table *table, const struct flow_key *key, int64_t offset,
                            int64_t size)
{
    flow_add_job(table, flow_get(table, key), offset, size, JOB_READ_AHEAD);
    table->deferred_count = MAX(table->deferred_count - 1, 0);
}

bool flow_table_may_have_run(const struct flow_table *table, const struct flow_key *key, int64_t offset)
{
    const struct flow *flow = flow_find(table, key->name);
    return offset < table->unsure_below || (flow && offset < flow->range.unsure_below);
}

int64_t flow_table_admitted_below(const struct flow_table *table)
{
    int64_t lowest = table->scanned;
    const struct flow *flow;
    TAILQ_FOREACH (flow, &table->deferred, deferred_link)
        lowest = MIN(lowest, flow->range.resume);
    return lowest;
}

void flow_table_skip_to(struct flow_table *table, int64_t offset)
{
    table->scanned = MAX(table->scanned, offset);
    TAILQ_FOREACH_SAFE (flow, &table->deferred, deferred_link)
        if (flow->range.resume < offset)
            resume_at(table, flow, offset);
}

/* A loss of data. */

static void rewind_flow(struct flow_table *table, struct flow *flow)
{
    const struct flow *holder = flow->is_deferred ? flow : flow->tenant->is_deferred ? flow->tenant : NULL;
    int64_t admitted_below = holder ? holder->range.resume : table->scanned;
    struct deferred_range range = flow->is_deferred ? flow->range : (struct deferred_range){INT64_MAX, 0, 0};
    const struct admitted_job *job;
    TAILQ_FOREACH (job, &flow->jobs, link) {
        if (job->offset < admitted_below) {
            range.resume = MIN(range.resume, job->offset);
            range.last = MAX(range.last, job->offset);
            range.unsure_below = MAX(range.unsure_below, admitted_below);
        }
    }
    if (range.resume != INT64_MAX)
        flow_open_range(table, flow, range);
}

bool flow_table_rewind(struct flow_table *table)
{
    if (flow_find(table, unknown_flow.name))
        return false;
    struct flow *tenant, *flow;
    LIST_FOREACH (tenant, &table->tenants, sibling_link) {
        if (tenant->is_deferred)
            flow_note_unsaved(table, tenant);
        LIST_FOREACH (flow, &tenant->children, sibling_link)
            rewind_flow(table, flow);
    }
    table->deferred_count += table->job_count;
    flow_table_forget_jobs(table);
    return true;
}

/* Keeping in step with Redis. */

void flow_table_save_ranges(struct flow_table *table, flow_range_fn *save, void *context)
{
    for (struct flow *flow; (flow = TAILQ_FIRST(&table->unsaved));) {
        save(context, flow->key.name, flow->is_deferred ? &flow->range : NULL);
        TAILQ_REMOVE(&table->unsaved, flow, unsaved_link);
        flow->is_unsaved = false;
        flow_settle(table, flow);
    }
}

void flow_table_await_jobs(struct flow_table *table, flow_offset_fn *await, void *context)
{
    if (TAILQ_EMPTY(&table->deferred) && !table->is_scan_stalled)
        return;
    struct flow *tenant, *flow;
    LIST_FOREACH (tenant, &table->tenants, sibling_link)
        LIST_FOREACH (flow, &tenant->children, sibling_link)
            if (!flow->wakes_at && (flow->wakes_at = window_find_job_to_await(table, flow)))
                await(context, flow->wakes_at->offset);
}

static struct flow *get_named(struct flow_table *table, const char *name, size_t least_size)
{
    struct flow_key key = unknown_flow;
    if (strlen(name) + 1 == least_size || strlen(name) + 1 == FLOW_NAME_SIZE)
        snprintf(key.name, sizeof key.name, "%s", name);
    return flow_get(table, &key);
}

void flow_table_load_range(struct flow_table *table, const char *name, struct deferred_range range)
{
    flow_open_range(table, get_named(table, name, TENANT_NAME_SIZE), range);
}

void flow_table_forget_jobs(struct flow_table *table)
{
    for (struct admitted_job *job; (job = TAILQ_FIRST(&table->unnumbered)) || (job = map_any(&table->jobs));)
        flow_remove_job(table, job);
}

void flow_table_load_job(struct flow_table *table, const char *name, int64_t number, int64_t offset,
                         int64_t size, bool has_started)
{
    struct flow *flow = get_named(table, name, FLOW_NAME_SIZE);
    flow_number_job(table, flow_add_job(table, flow, offset, size, has_started ? JOB_STARTED : JOB_WAITING),
                    number);
}

void flow_table_number_jobs(struct flow_table *table, int64_t first)
{
    for (struct admitted_job *job; (job = TAILQ_FIRST(&table->unnumbered));)
        flow_number_job(table, job, first++);
}

void flow_table_note_progress(struct flow_table *table, int64_t number, enum job_progress progress)
{
    struct admitted_job *job = flow_find_job(table, number);
    if (job && progress == PROGRESS_STARTED) {
        flow_start_job(table, job);
    } else if (job) {
        table->deferred_count += progress == PROGRESS_DROPPED && !TAILQ_EMPTY(&table->deferred);
        flow_remove_job(table, job);
    }
}
