/* The tasks that wait for one of a session's processes to write output, take input or end. */
#pragma once

#include "worker/executor/task.h"
#include "worker/sandbox/process.h"

struct process_entry;

LIST_HEAD(process_waiters, process_waiter);

enum process_change {
    CHANGE_OF_STDOUT = PROCESS_STDOUT,
    CHANGE_OF_STDERR = PROCESS_STDERR,
    CHANGE_OF_INPUT, /* the process has taken some input */
    CHANGE_TO_ENDED, /* wakes every task that waits for the process, and takes it off the list */
};

/* False if the most tasks that may wait are waiting already. */
bool process_waiters_have_room(const struct process_waiters *waiters, const struct task *task);

/* For a step to return. The step runs again after that change, or after `ms`. */
enum step_result process_waiters_add(struct process_waiters *waiters, struct task *task,
                                     const struct process_entry *entry, enum process_change change,
                                     int64_t ms);

void process_waiters_wake(struct process_waiters *waiters, const struct process_entry *entry,
                          enum process_change change);
bool process_waiters_have_reader(const struct process_waiters *waiters, const struct process_entry *entry);

/* Ends each waiting task, because the session has ended. */
void process_waiters_end_all(struct process_waiters *waiters, enum refusal end);
