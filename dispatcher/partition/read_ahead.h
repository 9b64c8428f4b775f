/*
 * Decides when a partition reads its deferred records ahead of their turn, to find cancelled jobs. Redis has
 * the cancel filters that count. The copy here picks the records that are worth sending, and restores the
 * filters after a loss. Pure.
 */
#pragma once

#include "common/base/map.h"
#include "common/redis/admission.h"
#include "dispatcher/flows/flow.h"

#include <sys/queue.h>

enum {
    MAX_READ_AHEAD_JOBS = 512,
};

struct read_ahead {
    struct map filters;
    TAILQ_HEAD(, kept_filter) by_age;
    int64_t known; /* the number of the latest filter */
    int64_t highest_limit;
    bool must_restore;
};

void read_ahead_init(struct read_ahead *ahead);

/* Leaves it ready for use again. */
void read_ahead_release(struct read_ahead *ahead);

void read_ahead_add_filters(struct read_ahead *ahead, const struct cancel_filter *added, size_t count);

/* After a loss, reading restarts at the commit, so a filter is kept until the commit has passed it. */
void read_ahead_forget_passed(struct read_ahead *ahead, int64_t committed, int64_t position);

void read_ahead_note_loss(struct read_ahead *ahead);

/* Adds each filter's pattern and limit, if `must_restore` is set. */
void read_ahead_list_lost(const struct read_ahead *ahead, struct resp_array *list);

/* Whether few enough of the jobs that were found are still without a result. */
bool read_ahead_has_room(const struct flow_table *flows);

/* Returns where reading ahead goes on, or NO_OFFSET if there is nothing to do for now. */
int64_t read_ahead_resume_point(const struct read_ahead *ahead, const struct filter_state *filters,
                                const struct flow_table *flows);

/* Returns an empty range at that point. */
struct scanned_range read_ahead_begin(const struct read_ahead *ahead, const struct filter_state *filters);

bool read_ahead_wants(const struct read_ahead *ahead, const char *tag, int64_t offset);

/* All records below `next` have been read. */
void read_ahead_note_read(const struct read_ahead *ahead, struct scanned_range *range, int64_t next);
