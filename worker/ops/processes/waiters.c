#include "worker/ops/processes/waiters.h"

enum {
    MAX_WAITING = 64,
};

struct process_waiter {
    LIST_ENTRY(process_waiter) link;
    struct task *task;
    const struct process_entry *entry; /* NULL unless the waiter is in the list */
    enum process_change change;
};

static void stop_waiting(void *part)
{
    struct process_waiter *waiter = part;
    if (TAKE_PTR(waiter->entry))
        LIST_REMOVE(waiter, link);
}

bool process_waiters_have_room(const struct process_waiters *waiters, const struct task *task)
{
    size_t count = 0;
    const struct process_waiter *waiter;
    LIST_FOREACH (waiter, waiters, link)
        count += waiter->task != task;
    return count < MAX_WAITING;
}

enum step_result process_waiters_add(struct process_waiters *waiters, struct task *task,
                                     const struct process_entry *entry, enum process_change change,
                                     int64_t ms)
{
    static const struct part_kind kind = {sizeof(struct process_waiter), stop_waiting};
    struct process_waiter *waiter = parts_get(&task->parts, &kind);
    stop_waiting(waiter);
    *waiter = (struct process_waiter){.task = task, .entry = entry, .change = change};
    LIST_INSERT_HEAD(waiters, waiter, link);
    return task_retry_after(task, ms);
}

void process_waiters_wake(struct process_waiters *waiters, const struct process_entry *entry,
                          enum process_change change)
{
    for (struct process_waiter *waiter = LIST_FIRST(waiters), *next; waiter; waiter = next) {
        next = LIST_NEXT(waiter, link);
        if (waiter->entry != entry || (change != CHANGE_TO_ENDED && waiter->change != change))
            continue;
        task_wake(waiter->task);
        if (change == CHANGE_TO_ENDED)
            stop_waiting(waiter);
    }
}

bool process_waiters_have_reader(const struct process_waiters *waiters, const struct process_entry *entry)
{
    const struct process_waiter *waiter;
    LIST_FOREACH (waiter, waiters, link)
        if (waiter->entry == entry && waiter->change != CHANGE_OF_INPUT)
            return true;
    return false;
}

void process_waiters_end_all(struct process_waiters *waiters, enum refusal end)
{
    for (struct process_waiter *waiter; (waiter = LIST_FIRST(waiters));) {
        stop_waiting(waiter);
        if (!waiter->task->cancelled)
            refusal_apply(end == REFUSAL_NONE ? REFUSAL_SESSION_LOST : end, &waiter->task->result);
        task_wake(waiter->task);
    }
}
