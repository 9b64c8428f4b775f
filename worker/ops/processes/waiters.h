/* The tasks that wait for news of a session's processes. */
#pragma once

#include "worker/executor/task.h"
#include "worker/sandbox/process.h"

struct process_entry;

LIST_HEAD(process_waiters, process_waiter);

enum process_news {
    NEWS_OF_STDOUT = PROCESS_STDOUT,
    NEWS_OF_STDERR = PROCESS_STDERR,
    NEWS_OF_INPUT, /* some has been taken */
    NEWS_OF_END,   /* wakes all who wait for the process, and the list forgets them */
};

/* False if as many other tasks wait as may. */
bool process_waiters_have_room(const struct process_waiters *waiters, const struct task *task);

/* For a step to return: it is run again on the news, or after `ms`. */
enum step_result process_waiters_add(struct process_waiters *waiters, struct task *task,
                                     const struct process_entry *entry, enum process_news news, int64_t ms);

void process_waiters_wake(struct process_waiters *waiters, const struct process_entry *entry,
                          enum process_news news);
bool process_waiters_have_reader(const struct process_waiters *waiters, const struct process_entry *entry);

/* The session has ended, and so does each task. */
void process_waiters_dismiss(struct process_waiters *waiters, enum refusal end);
