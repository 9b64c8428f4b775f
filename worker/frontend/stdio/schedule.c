/*
 * Every unfinished job is in one list, in the order of arrival. One pass over it starts whatever can start;
 * the list is short, because the reader stops at its window.
 */
#include "worker/frontend/stdio/schedule.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/loop/loop.h"
#include "common/protocol/session_key.h"
#include "worker/frontend/stdio/bindings.h"
#include "worker/frontend/stdio/leases.h"

enum {
    RECHECK_MS = 50, /* while a waiting job has a deadline or lacks room */
};

struct entry {
    TAILQ_ENTRY(entry) link;
    struct job job; /* until it starts */
    struct source source;
    struct buffer tag;
    unsigned traits;
    bool is_poll;
    size_t weight;
    double added_at_ms;
    struct lease *lease;
    int64_t epoch;
    struct task *task;
};

struct schedule {
    const struct settings *settings;
    struct executor *executor;
    schedule_answer_fn *answer;
    void *context;

    TAILQ_HEAD(, entry) entries;
    struct leases leases;
    struct bindings bindings;
    struct trigger *pass;
    struct trigger *recheck;
    uint64_t pass_number;
};

static void end_lease(struct schedule *schedule, struct lease *lease, enum refusal end)
{
    lease_end(&schedule->leases, lease, end);
    trigger_soon(schedule->pass);
}

static void remove_entry(struct schedule *schedule, struct entry *entry)
{
    TAILQ_REMOVE(&schedule->entries, entry, link);
    if (entry->lease)
        lease_drop_job(&schedule->leases, entry->lease);
    job_release(&entry->job);
    buffer_release(&entry->tag);
    free(entry);
}

static void refuse(struct schedule *schedule, struct entry *entry, enum refusal refusal)
{
    AUTO_RESULT struct result result = {.queue_ms = clock_monotonic_ms() - entry->added_at_ms};
    refusal_apply(refusal, &result);
    schedule->answer(schedule->context, &(struct answer){&entry->job, &result, entry->weight, 0});
    remove_entry(schedule, entry);
}

static bool runs_aside(const struct entry *entry)
{
    return entry->lease->epoch != 0 && (entry->traits & OP_CONTROL) && !(entry->traits & OP_ENDS_SESSION);
}

static void start(struct schedule *schedule, struct entry *entry, double now_ms)
{
    struct lease *lease = entry->lease;
    struct assignment assignment = {.attempt = 1, .queue_ms = now_ms - entry->added_at_ms, .handle = entry};
    if (lease) {
        assignment.opens_session = lease->epoch == 0;
        assignment.is_concurrent = runs_aside(entry);
        if (assignment.opens_session)
            lease_begin(&schedule->leases, lease);
        if (assignment.is_concurrent)
            lease->asides++;
        else
            lease->current = entry;
        assignment.epoch = entry->epoch = lease->epoch;
    }
    entry->task = executor_start(schedule->executor, &entry->job, &assignment);
}

static bool has_its_turn(const struct schedule *schedule, const struct entry *entry)
{
    const struct lease *lease = entry->lease;
    if (!lease)
        return true;
    if (lease->blocked_in_pass == schedule->pass_number)
        return false;
    if (lease->current)
        return runs_aside(entry) && (lease->current->traits & OP_RUNS_PROGRAM);
    bool destroys = (entry->traits & OP_ENDS_SESSION) && !(entry->traits & OP_KILLS);
    return !destroys || lease->asides == 0;
}

/* Returns false if the job has to wait. */
static bool try_to_start(struct schedule *schedule, struct entry *entry, double now_ms)
{
    if (!has_its_turn(schedule, entry))
        return false;
    if (entry->lease && entry->lease->epoch == 0) {
        enum refusal refusal = refusal_without_session(&entry->job, entry->lease->end);
        bool lacks_room =
            refusal == REFUSAL_NONE && schedule->leases.live >= schedule->settings->max_sessions;
        if (lacks_room && now_ms - entry->added_at_ms < (double)schedule->settings->placement_wait_ms) {
            trigger_after(schedule->recheck, RECHECK_MS);
            return false;
        }
        if (lacks_room || refusal != REFUSAL_NONE) {
            refuse(schedule, entry, lacks_room ? REFUSAL_NO_CAPACITY : refusal);
            return true;
        }
    }
    if (!(entry->traits & OP_CONTROL) && executor_free_slots(schedule->executor) == 0)
        return false;

    char scope[SESSION_KEY_SIZE];
    if (entry->lease && scope_key_of(&entry->job, scope) &&
        !bindings_use(&schedule->bindings, scope, entry->lease->key, now_ms))
        refuse(schedule, entry, REFUSAL_SCOPE_BOUND);
    else
        start(schedule, entry, now_ms);
    return true;
}

static void run_pass(void *context)
{
    struct schedule *schedule = context;
    double now_ms = clock_monotonic_ms();
    int64_t wall_ms = clock_wall_ms();
    schedule->pass_number++;
    leases_forget_old_ends(&schedule->leases, now_ms);
    bindings_review(&schedule->bindings, &schedule->leases.by_key, now_ms);

    for (struct entry *entry = TAILQ_FIRST(&schedule->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (entry->task)
            continue;
        bool has_deadline = entry->job.deadline_ms != JOB_NO_DEADLINE;
        if (has_deadline && entry->job.deadline_ms <= wall_ms) {
            refuse(schedule, entry, REFUSAL_PAST_DEADLINE);
        } else if (!try_to_start(schedule, entry, now_ms)) {
            if (entry->lease)
                entry->lease->blocked_in_pass = schedule->pass_number;
            if (has_deadline)
                trigger_after(schedule->recheck, RECHECK_MS);
        }
    }
}

static void on_finished(void *context, void *handle, const struct job *job, const struct result *result,
                        const struct session_report *session)
{
    struct schedule *schedule = context;
    struct entry *entry = handle;
    struct lease *lease = entry->lease;
    if (lease && lease->current == entry) {
        lease->current = NULL;
        if (session->description)
            lease_set_end(&schedule->leases, lease, REFUSAL_NONE);
        else
            end_lease(schedule, lease, session->end);
    } else if (lease) {
        lease->asides--;
    }
    struct answer answer = {job, result, entry->weight, session->awaits_delivery ? entry->epoch : 0};
    schedule->answer(schedule->context, &answer);
    remove_entry(schedule, entry);
    trigger_soon(schedule->pass);
}

static void on_session_due(void *context, const char *key, int64_t epoch)
{
    struct schedule *schedule = context;
    struct lease *lease = map_find(&schedule->leases.by_key, key);
    if (lease && lease->jobs == 0) {
        executor_drop_session(schedule->executor, key, epoch, REFUSAL_SESSION_EXPIRED);
        end_lease(schedule, lease, REFUSAL_SESSION_EXPIRED);
    }
}

static void on_session_lost(void *context, const char *key, UNUSED int64_t epoch)
{
    struct schedule *schedule = context;
    struct lease *lease = map_find(&schedule->leases.by_key, key);
    if (lease && !lease->current)
        end_lease(schedule, lease, REFUSAL_SESSION_LOST);
}

static void on_room_freed(void *context)
{
    struct schedule *schedule = context;
    trigger_soon(schedule->pass);
}

struct schedule *schedule_new(struct event_base *base, const struct settings *settings,
                              struct executor *executor, schedule_answer_fn *answer, void *context)
{
    static const struct executor_hooks hooks = {
        .finished = on_finished,
        .session_due = on_session_due,
        .session_lost = on_session_lost,
        .room_freed = on_room_freed,
    };
    struct schedule *schedule = NEW(struct schedule);
    *schedule =
        (struct schedule){.settings = settings, .executor = executor, .answer = answer, .context = context};
    TAILQ_INIT(&schedule->entries);
    leases_init(&schedule->leases);
    bindings_init(&schedule->bindings);
    schedule->pass = trigger_new(base, run_pass, schedule);
    schedule->recheck = trigger_new(base, run_pass, schedule);
    executor_set_hooks(executor, &hooks, schedule);
    return schedule;
}

void schedule_destroy(struct schedule *schedule)
{
    if (!schedule)
        return;
    for (struct entry *entry = TAILQ_FIRST(&schedule->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        remove_entry(schedule, entry);
    }
    leases_release(&schedule->leases);
    bindings_release(&schedule->bindings);
    trigger_destroy(schedule->pass);
    trigger_destroy(schedule->recheck);
    free(schedule);
}

typedef bool entry_test_fn(const struct entry *entry, const void *context);

static struct cancel_tally cancel_entries(struct schedule *schedule, entry_test_fn *test, const void *context)
{
    struct cancel_tally tally = {0};
    for (struct entry *entry = TAILQ_FIRST(&schedule->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (!test(entry, context))
            continue;
        if (entry->task) {
            tally.running++;
            executor_cancel(entry->task);
        } else {
            tally.queued++;
            refuse(schedule, entry, REFUSAL_CANCELLED);
        }
    }
    trigger_soon(schedule->pass);
    return tally;
}

static bool is_target_of(const struct entry *entry, const void *cancel)
{
    return cancel_matches(cancel, entry->tag.data, &entry->source);
}

struct cancel_tally schedule_cancel(struct schedule *schedule, const struct cancel *cancel)
{
    return cancel_entries(schedule, is_target_of, cancel);
}

static bool may_be_stopped(const struct entry *entry, const void *running)
{
    return *(const bool *)running || !entry->task || entry->is_poll;
}

void schedule_cancel_all(struct schedule *schedule, bool running)
{
    cancel_entries(schedule, may_be_stopped, &running);
}

static bool is_killed_with(const struct entry *entry, const void *lease)
{
    return entry->lease == lease && !(entry->traits & OP_KILLS);
}

void schedule_add(struct schedule *schedule, struct job *job, size_t weight)
{
    /* Jobs that can be answered at once are not waiting, and so are not there to be cancelled. */
    if (job_has_trait(job, OP_KILLS))
        run_pass(schedule);

    struct entry *entry = NEW(struct entry);
    *entry = (struct entry){
        .source = job->source,
        .traits = job->op->traits,
        .is_poll = job_is_poll(job),
        .weight = weight,
        .added_at_ms = clock_monotonic_ms(),
        .lease = job_is_in_session(job) ? lease_for_job(&schedule->leases, job) : NULL,
    };
    cancel_append_tag(&entry->tag, job);
    alloc_require(!entry->tag.failed);
    entry->job = TAKE_AND_LEAVE(*job, (struct job){0});
    TAILQ_INSERT_TAIL(&schedule->entries, entry, link);

    struct lease *lease = entry->lease;
    if (lease && (entry->traits & OP_KILLS)) {
        struct cancel_tally tally = cancel_entries(schedule, is_killed_with, lease);
        if (tally.running + tally.queued > 0 && lease->epoch == 0)
            lease_set_end(&schedule->leases, lease, REFUSAL_SESSION_CLOSED);
    }
    trigger_soon(schedule->pass);
}
