/*
 * Decides when each job starts where there is no Redis: slots, the order within a session, deadlines, and the
 * memory of ended sessions. It gives the answers that the Redis scripts give.
 */
#pragma once

#include "worker/executor/executor.h"

struct schedule;

/* Called once for each job, possibly from within schedule_add(). `weight` is the one that came with it. */
typedef void schedule_answer_fn(void *context, const struct job *job, const struct result *result,
                                size_t weight);

struct schedule *schedule_new(struct event_base *base, const struct settings *settings,
                              struct executor *executor, schedule_answer_fn *answer, void *context);

/* Unfinished jobs get no answer, and the executor must not run again. Accepts NULL. */
void schedule_destroy(struct schedule *schedule);

/* Takes `job`, which is valid, and leaves it zeroed. */
void schedule_add(struct schedule *schedule, struct job *job, size_t weight);

/* Cancels the jobs that have not started, and the running ones too if `running` is set. */
void schedule_cancel(struct schedule *schedule, bool running);
