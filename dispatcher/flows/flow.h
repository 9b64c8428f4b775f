/* The flows of one partition, and the jobs that they have in Redis. flow_table.h says how they are used. */
#pragma once

#include "common/base/map.h"
#include "dispatcher/flows/flow_key.h"

#include <stdint.h>
#include <sys/queue.h>

enum {
    NO_OFFSET = -1,
    JOB_NUMBER_SIZE = 21,
};

struct job_load {
    int64_t jobs, bytes;
};

/* Each record of a flow from `resume` to `last` is still to be admitted. */
struct deferred_range {
    int64_t resume, last;
    int64_t unsure_below; /* the records below it were admitted before Redis lost its data */
};

struct admitted_job {
    struct map_entry entry;
    TAILQ_ENTRY(admitted_job) link, unnumbered_link;
    struct flow *flow;
    char number[JOB_NUMBER_SIZE]; /* empty until Redis has replied */
    int64_t offset, size;
    enum admitted_state {
        JOB_WAITING,
        JOB_STARTED,
        JOB_READ_AHEAD, /* it is cancelled, and was admitted out of its turn */
    } state;
};

/* A flow, or a tenant. A tenant has the sums of its flows' loads, and its range is its shared flow. */
struct flow {
    struct map_entry entry;
    struct flow_key key;
    struct flow *tenant;        /* NULL in a tenant */
    LIST_HEAD(, flow) children; /* a tenant's flows */
    LIST_ENTRY(flow) sibling_link;
    TAILQ_HEAD(, admitted_job) jobs; /* the waiting ones first, from the newest to the oldest */
    struct job_load waiting, started;

    bool is_active;       /* it has waiting jobs or deferred records; for a tenant, any of its flows has */
    int64_t active_flows; /* of a tenant */

    bool is_deferred;
    struct deferred_range range;
    TAILQ_ENTRY(flow) deferred_link;
    uint64_t skipped_in; /* the latest pass that left one of its records behind */

    bool is_unsaved; /* Redis has an older range */
    TAILQ_ENTRY(flow) unsaved_link;
    const struct admitted_job *wakes_at; /* Redis reports at once when this job stops waiting */
};

/* What `window-jobs`, `window-bytes` and `tenant-flows` say. */
struct flow_limits {
    struct job_load window;
    int64_t tenant_flows;
};

struct flow_table {
    struct flow_limits limits;
    struct map flows, jobs;
    LIST_HEAD(, flow) tenants;
    TAILQ_HEAD(, flow) deferred; /* the one that was read for longest ago comes first */
    TAILQ_HEAD(, flow) unsaved;
    TAILQ_HEAD(, admitted_job) unnumbered;
    int64_t active_tenants, active_flows, job_count;
    struct job_load waiting, read_ahead;

    int64_t scanned;        /* each record below it has been admitted, or is in a deferred range */
    int64_t deferred_count; /* of records; a loss of data can make it too low */
    int64_t unsure_below;   /* as in `struct deferred_range`, for every flow */
    bool is_scan_stalled;   /* too many tenants have waiting jobs */

    uint64_t pass;
    int64_t pass_from;
};

/* Returns the flow or the tenant of that name, or NULL. */
struct flow *flow_find(const struct flow_table *table, const char *name);
struct flow *flow_find_tenant(const struct flow_table *table, const struct flow_key *key);

/* Makes the flow if need be. It lives for as long as it has a job, a range or an unsaved change. */
struct flow *flow_get(struct flow_table *table, const struct flow_key *key);

/* Call it after a change to a flow. It brings the counts up to date, and may free the flow and its tenant. */
void flow_settle(struct flow_table *table, struct flow *flow);

void flow_note_unsaved(struct flow_table *table, struct flow *flow);
void flow_open_range(struct flow_table *table, struct flow *flow, struct deferred_range range);
void flow_close_range(struct flow_table *table, struct flow *flow);

struct admitted_job *flow_add_job(struct flow_table *table, struct flow *flow, int64_t offset, int64_t size,
                                  enum admitted_state state);
void flow_number_job(struct flow_table *table, struct admitted_job *job, int64_t number);
struct admitted_job *flow_find_job(const struct flow_table *table, int64_t number);
void flow_start_job(struct flow_table *table, struct admitted_job *job);
void flow_remove_job(struct flow_table *table, struct admitted_job *job);
