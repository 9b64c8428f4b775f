/*
 * Decides when each job starts where there is no Redis: slots, the order within a session, deadlines, scopes
 * and the memory of ended sessions. It gives the answers that the Redis scripts give.
 */
#pragma once

#include "common/protocol/cancel.h"
#include "worker/executor/executor.h"

struct schedule;

struct answer {
    const struct job *job;
    const struct result *result;
    size_t weight;          /* the one that came with the job */
    int64_t awaiting_epoch; /* if not 0, the job's session awaits executor_report_delivery() */
};

/* Called once for each job, possibly from within a call to the schedule. */
typedef void schedule_answer_fn(void *context, const struct answer *answer);

struct schedule *schedule_new(struct event_base *base, const struct settings *settings,
                              struct executor *executor, schedule_answer_fn *answer, void *context);

/* Unfinished jobs get no answer, and the executor must not run again. Accepts NULL. */
void schedule_destroy(struct schedule *schedule);

/* Takes `job`, which is valid, and leaves it zeroed. */
void schedule_add(struct schedule *schedule, struct job *job, size_t weight);

struct cancel_tally schedule_cancel(struct schedule *schedule, const struct cancel *cancel);

/* Cancels the jobs that have not started or only wait, and the running ones too if `running` is set. */
void schedule_cancel_all(struct schedule *schedule, bool running);
