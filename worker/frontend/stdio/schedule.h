/*
 * Decides when each job starts where there is no Redis: slots, the order within a session, deadlines, scopes
 * and ended sessions. It behaves as the Redis scripts do.
 */
#pragma once

#include "common/protocol/cancel.h"
#include "worker/executor/executor.h"

struct schedule;

/*
 * Runs once for each job, possibly from within a call to the schedule. `weight` is as given to
 * schedule_add(). If `awaiting_epoch` is not 0, the job's session awaits executor_report_delivery().
 */
typedef void schedule_result_fn(void *context, const struct job *job, const struct result *result,
                                size_t weight, int64_t awaiting_epoch);

struct schedule *schedule_new(struct event_base *base, const struct settings *settings,
                              struct executor *executor, schedule_result_fn *finished, void *context);

/* Unfinished jobs get no result, and the executor must not run again. */
void schedule_destroy(struct schedule *schedule);

/* Takes `job`, which is valid, and leaves it zeroed. */
void schedule_add(struct schedule *schedule, struct job *job, size_t weight);

struct cancel_tally schedule_cancel(struct schedule *schedule, const struct cancel *cancel);

/* Cancels polls and the jobs that have not started. With `running`, it cancels all others too. */
void schedule_cancel_all(struct schedule *schedule, bool running);
