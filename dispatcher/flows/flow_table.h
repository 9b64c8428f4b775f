/*
 * Decides which of a partition's records are admitted now, and remembers where the others are. Pure.
 *
 * The partition is scanned once, and never waits for a full window. A record whose flow has no room is
 * deferred: the flow only notes the range of offsets in which its remaining records lie, and a later pass
 * reads that range again. A tenant with too many flows defers all its later records in one shared range, and
 * its flows' own ranges lie below that one.
 *
 *       a flow's range        its tenant's range       scanned
 *   ------[resume  last]--------[resume  last]------------|----- unread
 *
 * So each record has one holder: the unread part, its tenant, its flow, or nobody once it is admitted. It
 * moves along that order, and never overtakes an earlier record of its flow.
 */
#pragma once

#include "dispatcher/flows/flow.h"

void flow_table_init(struct flow_table *table, struct flow_limits limits);

/* Accepts a zeroed table. */
void flow_table_release(struct flow_table *table);

/* Passes. A pass offers every record from one offset up to another, in order. */

void flow_table_begin_pass(struct flow_table *table, int64_t from);

enum flow_action {
    FLOW_GO_ON, /* the record is deferred, or is not for this pass */
    FLOW_ADMIT, /* the caller admits the record, or ends the pass before it */
    FLOW_STOP,  /* the pass must end before this record */
};

enum flow_action flow_table_offer(struct flow_table *table, const struct flow_key *key, int64_t offset);
void flow_table_admit(struct flow_table *table, const struct flow_key *key, int64_t offset, int64_t size);
void flow_table_end_pass(struct flow_table *table, int64_t to);

/* Returns the deferred flow that runs low and has waited longest for a pass, and makes it the last. */
const struct flow *flow_table_choose_flow(struct flow_table *table);

/* Returns where the flow continues, or NO_OFFSET if it has no deferred record or no room. */
int64_t flow_table_resume_point(const struct flow_table *table, const struct flow_key *key);

/* Whether a scanned record has yet to be admitted. */
bool flow_table_is_deferred(const struct flow_table *table, const struct flow_key *key, int64_t offset);

/* Admits a deferred record out of its turn. It stays in its range, and Redis drops it when its turn comes. */
void flow_table_admit_ahead(struct flow_table *table, const struct flow_key *key, int64_t offset,
                            int64_t size);

/* Whether a record that is still to be admitted may have been admitted before Redis lost its data. */
bool flow_table_may_have_run(const struct flow_table *table, const struct flow_key *key, int64_t offset);

/* Every record below the result has been admitted. */
int64_t flow_table_admitted_below(const struct flow_table *table);

/* Gives up the records below `offset`. */
void flow_table_skip_to(struct flow_table *table, int64_t offset);

/*
 * Redis has lost its data, so each flow goes back to its first unfinished job. Returns false, and leaves a
 * table that must be released, if some job's flow is unknown.
 */
bool flow_table_rewind(struct flow_table *table);

/* What goes to Redis. */

/* `range` is NULL for a flow that no longer has one. */
typedef void flow_range_fn(void *context, const char *name, const struct deferred_range *range);
void flow_table_save_ranges(struct flow_table *table, flow_range_fn *save, void *context);

/* Gives the offset of each job that is newly worth a wake-up when it stops waiting. */
typedef void flow_offset_fn(void *context, int64_t offset);
void flow_table_await_jobs(struct flow_table *table, flow_offset_fn *await, void *context);

/* What comes from Redis. A name may be any text, and a number need not be known. */

void flow_table_load_range(struct flow_table *table, const char *name, struct deferred_range range);
void flow_table_forget_jobs(struct flow_table *table);
void flow_table_load_job(struct flow_table *table, const char *name, int64_t number, int64_t offset,
                         int64_t size, bool has_started);

/* The jobs that were admitted since the last call have consecutive numbers from `first`. */
void flow_table_number_jobs(struct flow_table *table, int64_t first);

enum job_progress {
    PROGRESS_STARTED,
    PROGRESS_FINISHED,
    PROGRESS_DROPPED, /* Redis did not admit it, since a read-ahead has or will */
};

void flow_table_note_progress(struct flow_table *table, int64_t number, enum job_progress progress);
