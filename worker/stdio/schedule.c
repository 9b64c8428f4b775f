/*
 * Every unfinished job is in one list, in the order of arrival. One pass over it starts whatever can start;
 * the list is short, because the reader stops at its window.
 */
#include "worker/stdio/schedule.h"

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/map.h"
#include "common/loop/loop.h"
#include "common/protocol/session_key.h"

#include <sys/queue.h>

enum {
    RECHECK_MS = 50, /* while a waiting job has a deadline or lacks room */
};

/* A session that has jobs, is live, or has ended lately. */
struct lease {
    struct map_entry entry;
    TAILQ_ENTRY(lease) ended_link;
    char *key;
    size_t jobs;
    int64_t epoch; /* 0 while it has no sandbox */
    struct entry *current;
    uint64_t blocked_in_pass;
    enum verdict end;
    double ended_at_ms;
};

struct entry {
    TAILQ_ENTRY(entry) link;
    struct job job; /* until it starts */
    unsigned traits;
    size_t weight;
    double added_at_ms;
    struct lease *lease;
    struct task *task;
};

struct schedule {
    const struct settings *settings;
    struct executor *executor;
    schedule_answer_fn *answer;
    void *context;

    TAILQ_HEAD(, entry) entries;
    struct map leases;
    TAILQ_HEAD(, lease) ended; /* oldest first */
    struct trigger *pass;
    struct trigger *recheck;
    uint64_t pass_number;
    int64_t last_epoch;
    int64_t sessions_live;
};

static void forget_if_unused(struct schedule *schedule, struct lease *lease)
{
    if (lease->jobs > 0 || lease->epoch != 0 || lease->end != VERDICT_NONE)
        return;
    map_remove(&schedule->leases, &lease->entry);
    free(lease->key);
    free(lease);
}

static void set_end(struct schedule *schedule, struct lease *lease, enum verdict end)
{
    if (lease->end != VERDICT_NONE)
        TAILQ_REMOVE(&schedule->ended, lease, ended_link);
    lease->end = end;
    lease->ended_at_ms = clock_monotonic_ms();
    if (end != VERDICT_NONE)
        TAILQ_INSERT_TAIL(&schedule->ended, lease, ended_link);
}

static void end_lease(struct schedule *schedule, struct lease *lease, enum verdict end)
{
    schedule->sessions_live -= lease->epoch != 0;
    lease->epoch = 0;
    if (end != VERDICT_NONE)
        set_end(schedule, lease, end);
    trigger_soon(schedule->pass);
}

static void forget_old_ends(struct schedule *schedule, double now_ms)
{
    for (struct lease *lease = TAILQ_FIRST(&schedule->ended), *next; lease; lease = next) {
        if (now_ms - lease->ended_at_ms < (double)SESSION_END_KEPT_MS)
            break;
        next = TAILQ_NEXT(lease, ended_link);
        set_end(schedule, lease, VERDICT_NONE);
        forget_if_unused(schedule, lease);
    }
}

static void remove_entry(struct schedule *schedule, struct entry *entry)
{
    TAILQ_REMOVE(&schedule->entries, entry, link);
    if (entry->lease) {
        entry->lease->jobs--;
        forget_if_unused(schedule, entry->lease);
    }
    job_release(&entry->job);
    free(entry);
}

static void refuse(struct schedule *schedule, struct entry *entry, enum verdict verdict)
{
    AUTO_RESULT struct result result = {.queue_ms = clock_monotonic_ms() - entry->added_at_ms};
    verdict_apply(verdict, &result);
    schedule->answer(schedule->context, &entry->job, &result, entry->weight);
    remove_entry(schedule, entry);
}

static void start(struct schedule *schedule, struct entry *entry, double now_ms)
{
    struct lease *lease = entry->lease;
    struct ticket ticket = {.attempt = 1, .queue_ms = now_ms - entry->added_at_ms, .handle = entry};
    if (lease) {
        ticket.opens_session = lease->epoch == 0;
        ticket.is_aside = lease->current != NULL;
        if (ticket.opens_session) {
            lease->epoch = ++schedule->last_epoch;
            schedule->sessions_live++;
        }
        if (!ticket.is_aside)
            lease->current = entry;
        ticket.epoch = lease->epoch;
    }
    entry->task = executor_start(schedule->executor, &entry->job, &ticket);
}

static bool has_its_turn(const struct schedule *schedule, const struct entry *entry)
{
    const struct lease *lease = entry->lease;
    if (!lease)
        return true;
    if (lease->blocked_in_pass == schedule->pass_number)
        return false;
    bool runs_aside = (entry->traits & OP_CONTROL) && !(entry->traits & OP_ENDS_SESSION);
    return !lease->current || (runs_aside && (lease->current->traits & OP_RUNS_PROGRAM));
}

/* Returns false if the job has to wait. */
static bool try_to_start(struct schedule *schedule, struct entry *entry, double now_ms)
{
    if (!has_its_turn(schedule, entry))
        return false;
    if (entry->lease && entry->lease->epoch == 0) {
        enum verdict verdict = verdict_without_session(&entry->job, entry->lease->end);
        bool lacks_room =
            verdict == VERDICT_NONE && schedule->sessions_live >= schedule->settings->max_sessions;
        if (lacks_room && now_ms - entry->added_at_ms < (double)schedule->settings->placement_wait_ms) {
            trigger_after(schedule->recheck, RECHECK_MS);
            return false;
        }
        if (lacks_room || verdict != VERDICT_NONE) {
            refuse(schedule, entry, lacks_room ? VERDICT_NO_CAPACITY : verdict);
            return true;
        }
    }
    if (!(entry->traits & OP_CONTROL) && executor_free_slots(schedule->executor) == 0)
        return false;
    start(schedule, entry, now_ms);
    return true;
}

static void run_pass(void *context)
{
    struct schedule *schedule = context;
    double now_ms = clock_monotonic_ms();
    int64_t wall_ms = clock_wall_ms();
    schedule->pass_number++;
    forget_old_ends(schedule, now_ms);

    for (struct entry *entry = TAILQ_FIRST(&schedule->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (entry->task)
            continue;
        bool has_deadline = entry->job.deadline_ms != JOB_NO_DEADLINE;
        if (has_deadline && entry->job.deadline_ms <= wall_ms) {
            refuse(schedule, entry, VERDICT_PAST_DEADLINE);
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
            set_end(schedule, lease, VERDICT_NONE);
        else
            end_lease(schedule, lease, session->end);
    }
    schedule->answer(schedule->context, job, result, entry->weight);
    remove_entry(schedule, entry);
    trigger_soon(schedule->pass);
}

static void on_session_due(void *context, const char *key, int64_t epoch)
{
    struct schedule *schedule = context;
    struct lease *lease = map_find(&schedule->leases, key);
    if (lease && lease->jobs == 0) {
        executor_drop_session(schedule->executor, key, epoch, VERDICT_SESSION_EXPIRED);
        end_lease(schedule, lease, VERDICT_SESSION_EXPIRED);
    }
}

static void on_session_lost(void *context, const char *key, UNUSED int64_t epoch)
{
    struct schedule *schedule = context;
    struct lease *lease = map_find(&schedule->leases, key);
    if (lease && !lease->current)
        end_lease(schedule, lease, VERDICT_SESSION_LOST);
}

struct schedule *schedule_new(struct event_base *base, const struct settings *settings,
                              struct executor *executor, schedule_answer_fn *answer, void *context)
{
    static const struct executor_hooks hooks = {
        .finished = on_finished,
        .session_due = on_session_due,
        .session_lost = on_session_lost,
    };
    struct schedule *schedule = NEW(struct schedule);
    *schedule =
        (struct schedule){.settings = settings, .executor = executor, .answer = answer, .context = context};
    TAILQ_INIT(&schedule->entries);
    TAILQ_INIT(&schedule->ended);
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
    for (struct lease *lease; (lease = map_any(&schedule->leases));) {
        lease->epoch = 0;
        set_end(schedule, lease, VERDICT_NONE);
        forget_if_unused(schedule, lease);
    }
    trigger_destroy(schedule->pass);
    trigger_destroy(schedule->recheck);
    free(schedule);
}

/* Of one session, or of all if `lease` is NULL. Returns whether there was any. */
static bool cancel_entries(struct schedule *schedule, const struct lease *lease, bool running)
{
    bool found = false;
    for (struct entry *entry = TAILQ_FIRST(&schedule->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (lease && (entry->lease != lease || (entry->traits & OP_KILLS)))
            continue;
        found = true;
        if (!entry->task)
            refuse(schedule, entry, VERDICT_CANCELLED);
        else if (running)
            executor_cancel(entry->task);
    }
    return found;
}

void schedule_cancel(struct schedule *schedule, bool running)
{
    cancel_entries(schedule, NULL, running);
}

static struct lease *lease_for(struct schedule *schedule, const struct job *job)
{
    char key[SESSION_KEY_SIZE];
    session_key_of(job, key);
    struct lease *lease = map_find(&schedule->leases, key);
    if (!lease) {
        lease = NEW(struct lease);
        lease->key = alloc_string(key);
        alloc_require(map_insert(&schedule->leases, &lease->entry, lease->key, lease));
    }
    lease->jobs++;
    return lease;
}

void schedule_add(struct schedule *schedule, struct job *job, size_t weight)
{
    /* Jobs that can be answered at once are not waiting, and so are not there to be cancelled. */
    if (job_has_trait(job, OP_KILLS))
        run_pass(schedule);

    struct entry *entry = NEW(struct entry);
    *entry = (struct entry){
        .traits = job->op->traits,
        .weight = weight,
        .added_at_ms = clock_monotonic_ms(),
        .lease = job_is_in_session(job) ? lease_for(schedule, job) : NULL,
    };
    entry->job = TAKE_AND_LEAVE(*job, (struct job){0});
    TAILQ_INSERT_TAIL(&schedule->entries, entry, link);

    struct lease *lease = entry->lease;
    if (lease && (entry->traits & OP_KILLS) && cancel_entries(schedule, lease, true) && lease->epoch == 0)
        set_end(schedule, lease, VERDICT_SESSION_CLOSED);
    trigger_soon(schedule->pass);
}
