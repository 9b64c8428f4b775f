/*
 * Every unfinished job is in one list, in the order of arrival. One pass over it starts whatever can start;
 * the list is short, because the reader stops at its window.
 */
#include "worker/frontend/stdio/schedule.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/base/list.h"
#include "common/base/map.h"
#include "common/loop/loop.h"
#include "common/protocol/refusal.h"
#include "common/protocol/session_key.h"

#include <sys/param.h>

enum {
    RECHECK_MS = 50, /* while a waiting job has a deadline or lacks room */
    MAX_SCOPES = 250000,
};

struct lease {
    struct map_entry entry;
    TAILQ_ENTRY(lease) ended_link;
    char *key;
    size_t jobs;
    int64_t epoch; /* 0 while it has no sandbox */
    enum refusal end;
    double ended_at_ms;
    struct scheduled_job *current;
    size_t concurrent; /* running control operations */
    uint64_t blocked_in_pass;
};

struct scope_binding {
    struct map_entry entry;
    TAILQ_ENTRY(scope_binding) link;
    char *scope, *session;
    double used_at_ms;
};

struct scheduled_job {
    TAILQ_ENTRY(scheduled_job) link;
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
    schedule_result_fn *finished;
    void *context;

    TAILQ_HEAD(, scheduled_job) entries;
    struct trigger *pass, *recheck;
    uint64_t pass_number;

    /* As in Redis, a session has a lease while it has jobs, is live or has ended lately. */
    struct map leases, scopes;
    TAILQ_HEAD(, lease) ended; /* both lists have the oldest first */
    TAILQ_HEAD(, scope_binding) by_use;
    int64_t last_epoch, live_sessions, stateless_running;
    bool is_blocked; /* memory is short, and no stateless job is left that would free some */
    double blocked_since_ms;
};

/* Leases and scopes. */

static void unbind(struct schedule *schedule, struct scope_binding *binding)
{
    TAILQ_REMOVE(&schedule->by_use, binding, link);
    map_remove(&schedule->scopes, &binding->entry);
    free(binding->scope);
    free(binding->session);
    free(binding);
}

static void touch(struct schedule *schedule, struct scope_binding *binding, double now_ms)
{
    binding->used_at_ms = now_ms;
    TAILQ_REMOVE(&schedule->by_use, binding, link);
    TAILQ_INSERT_TAIL(&schedule->by_use, binding, link);
}

/* Returns false if the scope is bound to another session. */
static bool bind_scope(struct schedule *schedule, const char *scope, const char *session, double now_ms)
{
    struct scope_binding *binding = map_find(&schedule->scopes, scope);
    if (binding && strcmp(binding->session, session) != 0)
        return false;
    if (binding) {
        touch(schedule, binding, now_ms);
        return true;
    }
    binding = NEW(struct scope_binding);
    *binding = (struct scope_binding){
        .scope = alloc_string(scope), .session = alloc_string(session), .used_at_ms = now_ms};
    alloc_require(map_insert(&schedule->scopes, &binding->entry, binding->scope, binding));
    TAILQ_INSERT_TAIL(&schedule->by_use, binding, link);
    if (schedule->scopes.count > MAX_SCOPES)
        unbind(schedule, TAILQ_FIRST(&schedule->by_use));
    return true;
}

static void lease_destroy(struct schedule *schedule, struct lease *lease)
{
    map_remove(&schedule->leases, &lease->entry);
    free(lease->key);
    free(lease);
}

static void forget_if_unused(struct schedule *schedule, struct lease *lease)
{
    if (lease->jobs == 0 && lease->epoch == 0 && lease->end == REFUSAL_NONE)
        lease_destroy(schedule, lease);
}

/* Counts the job, until remove_entry(). */
static struct lease *lease_for_job(struct schedule *schedule, const struct job *job)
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

/* Sets what the session's later jobs are told. */
static void lease_set_end(struct schedule *schedule, struct lease *lease, enum refusal end)
{
    if (lease->end != REFUSAL_NONE)
        TAILQ_REMOVE(&schedule->ended, lease, ended_link);
    lease->end = end;
    lease->ended_at_ms = clock_monotonic_ms();
    if (end != REFUSAL_NONE)
        TAILQ_INSERT_TAIL(&schedule->ended, lease, ended_link);
}

/* With REFUSAL_NONE the session never began, and an earlier end stands. */
static void lease_end(struct schedule *schedule, struct lease *lease, enum refusal end)
{
    schedule->live_sessions -= lease->epoch != 0;
    lease->epoch = 0;
    if (end != REFUSAL_NONE)
        lease_set_end(schedule, lease, end);
    trigger_soon(schedule->pass);
}

/* Forgets the ends of sessions after a day, and then the unused scopes whose session is unknown. */
static void forget_old(struct schedule *schedule, double now_ms)
{
    TAILQ_FOREACH_SAFE (lease, &schedule->ended, ended_link) {
        if (now_ms - lease->ended_at_ms < (double)SESSION_END_KEPT_MS)
            break;
        lease_set_end(schedule, lease, REFUSAL_NONE);
        forget_if_unused(schedule, lease);
    }
    TAILQ_FOREACH_SAFE (binding, &schedule->by_use, link) {
        if (now_ms - binding->used_at_ms < (double)SESSION_END_KEPT_MS)
            break;
        if (map_find(&schedule->leases, binding->session))
            touch(schedule, binding, now_ms);
        else
            unbind(schedule, binding);
    }
}

/* Starting and finishing jobs. */

static void remove_entry(struct schedule *schedule, struct scheduled_job *entry)
{
    TAILQ_REMOVE(&schedule->entries, entry, link);
    if (entry->lease) {
        entry->lease->jobs--;
        forget_if_unused(schedule, entry->lease);
    }
    job_release(&entry->job);
    buffer_release(&entry->tag);
    free(entry);
}

static void answer(struct schedule *schedule, struct scheduled_job *entry, const struct result *result)
{
    schedule->finished(schedule->context, &entry->job, result, entry->weight, 0);
    remove_entry(schedule, entry);
}

static void refuse(struct schedule *schedule, struct scheduled_job *entry, enum refusal refusal)
{
    AUTO_RESULT struct result result = {.queue_ms = clock_monotonic_ms() - entry->added_at_ms};
    refusal_apply(refusal, &result);
    answer(schedule, entry, &result);
}

static bool is_concurrent(const struct scheduled_job *entry)
{
    return entry->lease->epoch != 0 && (entry->traits & OP_CONTROL) && !(entry->traits & OP_ENDS_SESSION);
}

static void start(struct schedule *schedule, struct scheduled_job *entry, double now_ms)
{
    struct lease *lease = entry->lease;
    struct assignment assignment = {.attempt = 1, .queue_ms = now_ms - entry->added_at_ms, .handle = entry};
    if (lease) {
        assignment.opens_session = lease->epoch == 0;
        assignment.is_concurrent = is_concurrent(entry);
        if (assignment.opens_session) {
            lease->epoch = ++schedule->last_epoch;
            schedule->live_sessions++;
        }
        if (assignment.is_concurrent)
            lease->concurrent++;
        else
            lease->current = entry;
        assignment.epoch = entry->epoch = lease->epoch;
    }
    schedule->stateless_running += !lease;
    entry->task = executor_start(schedule->executor, &entry->job, &assignment);
}

static bool is_next_in_session(const struct schedule *schedule, const struct scheduled_job *entry)
{
    const struct lease *lease = entry->lease;
    if (!lease)
        return true;
    if (lease->blocked_in_pass == schedule->pass_number)
        return false;
    if (lease->current)
        return is_concurrent(entry) && (lease->current->traits & OP_RUNS_PROGRAM);
    bool destroys = (entry->traits & OP_ENDS_SESSION) && !(entry->traits & OP_KILLS);
    return !destroys || lease->concurrent == 0;
}

static bool needs_new_sandbox(const struct scheduled_job *entry)
{
    return entry->lease ? entry->lease->epoch == 0 : !(entry->traits & (OP_CONTROL | OP_NO_SANDBOX));
}

/* Idle sessions may never free their memory, so the wait has a bound. Returns false while the job waits. */
static bool give_up_on_memory(struct schedule *schedule, struct scheduled_job *entry, double now_ms)
{
    const double since_ms = MAX(entry->added_at_ms, schedule->blocked_since_ms);
    if (now_ms - since_ms < (double)schedule->settings->placement_wait_ms) {
        trigger_after(schedule->recheck, RECHECK_MS);
        return false;
    }
    AUTO_RESULT struct result result = {.queue_ms = now_ms - entry->added_at_ms};
    problem_set(&result.problem, PROBLEM_NO_CAPACITY, NULL, "the worker's sessions leave too little memory");
    problem_blame_worker_memory(&result.problem);
    answer(schedule, entry, &result);
    return true;
}

/* Returns false if the job has to wait. */
static bool try_to_start(struct schedule *schedule, struct scheduled_job *entry, double now_ms)
{
    if (!is_next_in_session(schedule, entry))
        return false;
    if (entry->lease && entry->lease->epoch == 0) {
        enum refusal refusal = refusal_without_session(&entry->job, entry->lease->end);
        bool lacks_room =
            refusal == REFUSAL_NONE && schedule->live_sessions >= schedule->settings->max_sessions;
        if (lacks_room && now_ms - entry->added_at_ms < (double)schedule->settings->placement_wait_ms) {
            trigger_after(schedule->recheck, RECHECK_MS);
            return false;
        }
        if (lacks_room || refusal != REFUSAL_NONE) {
            refuse(schedule, entry, lacks_room ? REFUSAL_NO_CAPACITY : refusal);
            return true;
        }
    }
    if (needs_new_sandbox(entry) && executor_is_short_of_memory(schedule->executor))
        return give_up_on_memory(schedule, entry, now_ms);
    if (!(entry->traits & OP_CONTROL) && executor_free_slots(schedule->executor) == 0)
        return false;

    char scope[SESSION_KEY_SIZE];
    if (entry->lease && scope_key_of(&entry->job, scope) &&
        !bind_scope(schedule, scope, entry->lease->key, now_ms))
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
    forget_old(schedule, now_ms);
    const bool was_blocked = schedule->is_blocked;
    schedule->is_blocked =
        executor_is_short_of_memory(schedule->executor) && schedule->stateless_running == 0;
    if (!was_blocked || !schedule->is_blocked)
        schedule->blocked_since_ms = now_ms;

    TAILQ_FOREACH_SAFE (entry, &schedule->entries, link) {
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
    struct scheduled_job *entry = handle;
    struct lease *lease = entry->lease;
    if (lease && lease->current == entry) {
        lease->current = NULL;
        if (session->description)
            lease_set_end(schedule, lease, REFUSAL_NONE);
        else
            lease_end(schedule, lease, session->end);
    } else if (lease) {
        lease->concurrent--;
    } else {
        schedule->stateless_running--;
    }
    schedule->finished(schedule->context, job, result, entry->weight,
                       session->awaits_delivery ? entry->epoch : 0);
    remove_entry(schedule, entry);
    trigger_soon(schedule->pass);
}

static void on_session_due(void *context, const char *key, int64_t epoch)
{
    struct schedule *schedule = context;
    struct lease *lease = map_find(&schedule->leases, key);
    if (lease && lease->jobs == 0) {
        executor_drop_session(schedule->executor, key, epoch, REFUSAL_SESSION_EXPIRED);
        lease_end(schedule, lease, REFUSAL_SESSION_EXPIRED);
    }
}

static void on_session_lost(void *context, const char *key, UNUSED int64_t epoch, enum refusal end)
{
    struct schedule *schedule = context;
    struct lease *lease = map_find(&schedule->leases, key);
    if (lease && !lease->current)
        lease_end(schedule, lease, end);
}

static void on_room_changed(void *context)
{
    struct schedule *schedule = context;
    trigger_soon(schedule->pass);
}

struct schedule *schedule_new(struct event_base *base, const struct settings *settings,
                              struct executor *executor, schedule_result_fn *finished, void *context)
{
    static const struct executor_hooks hooks = {
        .finished = on_finished,
        .session_due = on_session_due,
        .session_lost = on_session_lost,
        .room_changed = on_room_changed,
    };
    struct schedule *schedule = NEW(struct schedule);
    *schedule = (struct schedule){
        .settings = settings, .executor = executor, .finished = finished, .context = context};
    TAILQ_INIT(&schedule->entries);
    TAILQ_INIT(&schedule->ended);
    TAILQ_INIT(&schedule->by_use);
    schedule->pass = trigger_new(base, run_pass, schedule);
    schedule->recheck = trigger_new(base, run_pass, schedule);
    executor_set_hooks(executor, &hooks, schedule);
    return schedule;
}

void schedule_destroy(struct schedule *schedule)
{
    TAILQ_FOREACH_SAFE (entry, &schedule->entries, link)
        remove_entry(schedule, entry);
    TAILQ_FOREACH_SAFE (binding, &schedule->by_use, link)
        unbind(schedule, binding);
    for (struct lease *lease; (lease = map_any(&schedule->leases));)
        lease_destroy(schedule, lease);
    trigger_destroy(schedule->pass);
    trigger_destroy(schedule->recheck);
    free(schedule);
}

typedef bool entry_test_fn(const struct scheduled_job *entry, const void *context);

static struct cancel_tally cancel_entries(struct schedule *schedule, entry_test_fn *test, const void *context)
{
    struct cancel_tally tally = {0};
    TAILQ_FOREACH_SAFE (entry, &schedule->entries, link) {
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

static bool is_target_of(const struct scheduled_job *entry, const void *cancel)
{
    return cancel_matches(cancel, entry->tag.data, &entry->source);
}

struct cancel_tally schedule_cancel(struct schedule *schedule, const struct cancel *cancel)
{
    return cancel_entries(schedule, is_target_of, cancel);
}

static bool may_be_stopped(const struct scheduled_job *entry, const void *running)
{
    return *(const bool *)running || !entry->task || entry->is_poll;
}

void schedule_cancel_all(struct schedule *schedule, bool running)
{
    cancel_entries(schedule, may_be_stopped, &running);
}

static bool is_killed_with(const struct scheduled_job *entry, const void *lease)
{
    return entry->lease == lease && !(entry->traits & OP_KILLS);
}

void schedule_add(struct schedule *schedule, struct job *job, size_t weight)
{
    /* A job that can be refused at once is not waiting, so the kill must not cancel it. */
    if (job_has_trait(job, OP_KILLS))
        run_pass(schedule);

    struct scheduled_job *entry = NEW(struct scheduled_job);
    *entry = (struct scheduled_job){
        .source = job->source,
        .traits = job->op->traits,
        .is_poll = job_is_poll(job),
        .weight = weight,
        .added_at_ms = clock_monotonic_ms(),
        .lease = job_is_in_session(job) ? lease_for_job(schedule, job) : NULL,
    };
    cancel_append_tag(&entry->tag, job);
    alloc_require(!entry->tag.failed);
    entry->job = TAKE_AND_LEAVE(*job, (struct job){0});
    TAILQ_INSERT_TAIL(&schedule->entries, entry, link);

    struct lease *lease = entry->lease;
    if (lease && (entry->traits & OP_KILLS)) {
        struct cancel_tally tally = cancel_entries(schedule, is_killed_with, lease);
        if (tally.running + tally.queued > 0 && lease->epoch == 0)
            lease_set_end(schedule, lease, REFUSAL_SESSION_CLOSED);
    }
    trigger_soon(schedule->pass);
}
