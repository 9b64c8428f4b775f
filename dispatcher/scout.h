/*
 * One partition's vetoes, and when to read ahead for their jobs. Redis has the vetoes that count; this copy
 * picks the records that are worth sending to it, and brings the vetoes back if it loses them. Pure.
 */
#pragma once

#include "common/base/map.h"
#include "common/redis/admission.h"

#include <sys/queue.h>

enum {
    /* A window that moves at all gets to cancelled jobs sooner than two seeks do. */
    SCOUT_PATIENCE_MS = 200,
};

struct scout {
    struct map vetoes;
    TAILQ_HEAD(, kept_veto) by_age;
    int64_t known; /* the number of the latest */
    int64_t reach; /* the highest limit */
    bool must_restore;

    double stalled_at_ms; /* 0 while the window has room */
    bool is_ahead;
    struct stretch stretch; /* read, and not yet confirmed by Redis */
    int64_t end;
};

void scout_init(struct scout *scout);

/* Leaves it as scout_init() does. */
void scout_release(struct scout *scout);

void scout_learn(struct scout *scout, const struct veto *news, size_t count);

/* After a loss, reading starts again at the commit, so a veto is kept until that has passed it. */
void scout_forget_passed(struct scout *scout, int64_t committed, int64_t position);

/* Redis has lost its data. */
void scout_note_loss(struct scout *scout);

/* Lists nothing unless `must_restore` is set. */
void scout_list_lost(const struct scout *scout, struct argument_list *list);

enum scout_move {
    SCOUT_STAY,
    SCOUT_WAIT,    /* ask again after SCOUT_PATIENCE_MS */
    SCOUT_SET_OUT, /* read from stretch.from */
    SCOUT_RETURN,  /* read from the position again */
};

/* Between batches. */
enum scout_move scout_steer(struct scout *scout, const struct window *window, const struct settings *settings,
                            double now_ms);

bool scout_is_looking_for(const struct scout *scout, const char *tag, int64_t offset);

/* All records below `next` have been read. */
void scout_note_read(struct scout *scout, int64_t next);
