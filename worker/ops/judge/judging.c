#include "worker/ops/judge/judging.h"

static void release_judging(void *part)
{
    struct judging *judging = part;
    /* The executor would leave the status of a task that has run a case and is cancelled between steps. */
    if (judging->task->cancelled && !judging->is_over)
        judging->task->result.status = STATUS_CANCELLED;
    if (judging->checker)
        task_destroy(judging->checker);
    content_release(&judging->expected);
    content_release(&judging->output);
}

struct judging *judging_of(struct task *task)
{
    static const struct part_kind kind = {sizeof(struct judging), release_judging};
    struct judging *judging = parts_get(&task->parts, &kind);
    judging->task = task;
    return judging;
}
