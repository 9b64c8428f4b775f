/*
 * Decides when a partition reads past its full window, to find cancelled jobs. Redis has the cancel filters
 * that count. The copy here picks the records that are worth sending, and restores the filters after a loss.
 * Pure.
 */
#pragma once

#include "common/base/map.h"
#include "common/redis/admission.h"

#include <sys/queue.h>

enum {
    /* A window that moves at all reaches the cancelled jobs sooner than two seeks do. */
    READ_AHEAD_DELAY_MS = 200,
};

struct read_ahead {
    struct map filters;
    TAILQ_HEAD(, kept_filter) by_age;
    int64_t known; /* the number of the latest filter */
    int64_t highest_limit;
    bool must_restore;

    double stalled_at_ms; /* 0 while the window has room */
    bool is_active;
    struct scanned_range range; /* read, and not yet confirmed by Redis */
    int64_t end;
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

enum read_ahead_move {
    READ_AHEAD_STAY,
    READ_AHEAD_WAIT,   /* ask again after READ_AHEAD_DELAY_MS */
    READ_AHEAD_START,  /* seek to range.from */
    READ_AHEAD_RETURN, /* seek back to the position */
};

/* Call it between batches. */
enum read_ahead_move read_ahead_decide(struct read_ahead *ahead, const struct partition_window *window,
                                       const struct settings *settings, double now_ms);

bool read_ahead_wants(const struct read_ahead *ahead, const char *tag, int64_t offset);

/* All records below `next` have been read. */
void read_ahead_note_read(struct read_ahead *ahead, int64_t next);
