/* Lines that were read past the window, in search of a cancel, and wait as text. Start with backlog_init().
 */
#pragma once

#include "common/protocol/cancel.h"

#include <sys/queue.h>

struct line {
    TAILQ_ENTRY(line) link;
    int64_t index, read_at_ms;
    bool is_cancelled;
    bool is_tagged; /* a line is parsed for its tag once, at the first cancel */
    struct buffer tag;
    struct slice text; /* owned */
};

TAILQ_HEAD(line_list, line);

struct backlog {
    struct line_list waiting, cancelled;
    size_t bytes;
};

/* Gives the job on a line, as job_parse() does. */
typedef bool line_parse_fn(void *context, const struct line *line, struct job *job, struct problem *problem);

void backlog_init(struct backlog *backlog);

/* Leaves it empty. */
void backlog_clear(struct backlog *backlog);

/* Copies the line. */
void backlog_add(struct backlog *backlog, const struct line *line);

/* Returns how many lines it has found. */
int64_t backlog_cancel(struct backlog *backlog, const struct cancel *cancel, line_parse_fn *parse,
                       void *context);

/* A cancelled line if there is one, else with `any` the oldest; or NULL. */
struct line *backlog_take(struct backlog *backlog, bool any);

void line_destroy(struct line *line);

struct source line_source(const struct line *line);
