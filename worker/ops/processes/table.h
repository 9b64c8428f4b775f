/* A session's processes, and the bounds that they share. */
#pragma once

#include "worker/ops/processes/entry.h"
#include "worker/ops/processes/waiters.h"

struct process_table {
    struct session *session;
    TAILQ_HEAD(, process_entry) entries; /* in the order in which they started */
    struct process_waiters waiters;
    uint64_t last_number;
};

/* For the job that holds the session, which it resumes later. False, with its problem, if there is no room.
 */
bool process_table_start(struct task *task, struct process_spec spec);

/* The job's `process`. NULL, with the task's problem, if that or the session is not there. */
struct process_entry *process_table_find(struct task *task);

/* A new array. */
json_t *process_table_describe(const struct session *session);

/* After more has come. */
void process_table_bound_output(struct process_table *table);

size_t process_table_pending_input(const struct process_table *table);
