/*
 * Every unfinished job is in one list, in the order of arrival. One pass over it starts whatever can start;
 * the list is short, because the reader stops at its window.
 */
#include "worker/frontend/stdio/schedule.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/base/map.h"
#include "common/loop/loop.h"
#include "common/protocol/refusal.h"
#include "common/protocol/session_key.h"

#include <sys/queue.h>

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

/*
 * What Redis would keep of sessions in a cluster: a lease for each session that has jobs, is live or has
 * ended lately, and the session that each scope is bound to.
 */
struct leases {
    struct map by_key;
    TAILQ_HEAD(, lease) ended; /* oldest first */
    int64_t last_epoch;
    int64_t live;

    struct map by_scope;
    TAILQ_HEAD(, scope_binding) by_use; /* oldest first */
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
    struct leases leases;
    struct trigger *pass;
    struct trigger *recheck;
    uint64_t pass_number;
};

/* Leases and scopes. */

static void unbind(struct leases *leases, struct scope_binding *binding)
{
    TAILQ_REMOVE(&leases->by_use, binding, link);
    map_remove(&leases->by_scope, &binding->entry);
    free(binding->scope);
    free(binding->session);
    free(binding);
}

static void touch(struct leases *leases, struct scope_binding *binding, double now_ms)
{
    binding->used_at_ms = now_ms;
    TAILQ_REMOVE(&leases->by_use, binding, link);
    TAILQ_INSERT_TAIL(&leases->by_use, binding, link);
}

/* Returns false if the scope is bound to another session. */
static bool leases_bind_scope(struct leases *leases, const char *scope, const char *session, double now_ms)
{
    struct scope_binding *binding = map_find(&leases->by_scope, scope);
    if (binding && strcmp(binding->session, session) != 0)
        return false;
    if (binding) {
        touch(leases, binding, now_ms);
        return true;
    }
    binding = NEW(struct scope_binding);
    *binding = (struct scope_binding){
        .scope = alloc_string(scope), .session = alloc_string(session), .used_at_ms = now_ms};
    alloc_require(map_insert(&leases->by_scope, &binding->entry, binding->scope, binding));
    TAILQ_INSERT_TAIL(&leases->by_use, binding, link);
    if (leases->by_scope.count > MAX_SCOPES)
        unbind(leases, TAILQ_FIRST(&leases->by_use));
    return true;
}

/* Forgets the scopes that were unused for a day, unless their session is still known. */
static void forget_old_scopes(struct leases *leases, double now_ms)
{
    for (struct scope_binding *binding = TAILQ_FIRST(&leases->by_use), *next; binding; binding = next) {
        if (now_ms - binding->used_at_ms < (double)SESSION_END_KEPT_MS)
            break;
        next = TAILQ_NEXT(binding, link);
        if (map_find(&leases->by_key, binding->session))
            touch(leases, binding, now_ms);
        else
            unbind(leases, binding);
    }
}

static void forget_if_unused(struct leases *leases, struct lease *lease)
{
    if (lease->jobs > 0 || lease->epoch != 0 || lease->end != REFUSAL_NONE)
        return;
    map_remove(&leases->by_key, &lease->entry);
    free(lease->key);
    free(lease);
}

/* Counts the job, until lease_drop_job(). */
static struct lease *lease_for_job(struct leases *leases, const struct job *job)
{
    char key[SESSION_KEY_SIZE];
    session_key_of(job, key);
    struct lease *lease = map_find(&leases->by_key, key);
    if (!lease) {
        lease = NEW(struct lease);
        lease->key = alloc_string(key);
        alloc_require(map_insert(&leases->by_key, &lease->entry, lease->key, lease));
    }
    lease->jobs++;
    return lease;
}

static void lease_drop_job(struct leases *leases, struct lease *lease)
{
    lease->jobs--;
    forget_if_unused(leases, lease);
}

/* Sets what the session's later jobs are told. */
static void lease_set_end(struct leases *leases, struct lease *lease, enum refusal end)
{
    if (lease->end != REFUSAL_NONE)
        TAILQ_REMOVE(&leases->ended, lease, ended_link);
    lease->end = end;
    lease->ended_at_ms = clock_monotonic_ms();
    if (end != REFUSAL_NONE)
        TAILQ_INSERT_TAIL(&leases->ended, lease, ended_link);
}

static void lease_begin(struct leases *leases, struct lease *lease)
{
    lease->epoch = ++leases->last_epoch;
    leases->live++;
}

/* With REFUSAL_NONE the session never began, and an earlier end stands. */
static void lease_end(struct leases *leases, struct lease *lease, enum refusal end)
{
    leases->live -= lease->epoch != 0;
    lease->epoch = 0;
    if (end != REFUSAL_NONE)
        lease_set_end(leases, lease, end);
}

static void leases_forget_old(struct leases *leases, double now_ms)
{
    for (struct lease *lease = TAILQ_FIRST(&leases->ended), *next; lease; lease = next) {
        if (now_ms - lease->ended_at_ms < (double)SESSION_END_KEPT_MS)
            break;
        next = TAILQ_NEXT(lease, ended_link);
        lease_set_end(leases, lease, REFUSAL_NONE);
        forget_if_unused(leases, lease);
    }
    forget_old_scopes(leases, now_ms);
}

/* No lease may still have a job. */
static void leases_release(struct leases *leases)
{
    for (struct scope_binding *binding; (binding = map_any(&leases->by_scope));)
        unbind(leases, binding);
    for (struct lease *lease; (lease = map_any(&leases->by_key));) {
        lease->epoch = 0;
        lease_set_end(leases, lease, REFUSAL_NONE);
        forget_if_unused(leases, lease);
    }
}

/* Starting and finishing jobs. */

static void end_lease(struct schedule *schedule, struct lease *lease, enum refusal end)
{
    lease_end(&schedule->leases, lease, end);
    trigger_soon(schedule->pass);
}

static void remove_entry(struct schedule *schedule, struct scheduled_job *entry)
{
    TAILQ_REMOVE(&schedule->entries, entry, link);
    if (entry->lease)
        lease_drop_job(&schedule->leases, entry->lease);
    job_release(&entry->job);
    buffer_release(&entry->tag);
    free(entry);
}

static void refuse(struct schedule *schedule, struct scheduled_job *entry, enum refusal refusal)
{
    AUTO_RESULT struct result result = {.queue_ms = clock_monotonic_ms() - entry->added_at_ms};
    refusal_apply(refusal, &result);
    schedule->finished(schedule->context, &(struct schedule_result){&entry->job, &result, entry->weight, 0});
    remove_entry(schedule, entry);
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
        if (assignment.opens_session)
            lease_begin(&schedule->leases, lease);
        if (assignment.is_concurrent)
            lease->concurrent++;
        else
            lease->current = entry;
        assignment.epoch = entry->epoch = lease->epoch;
    }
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

/* Returns false if the job has to wait. */
static bool try_to_start(struct schedule *schedule, struct scheduled_job *entry, double now_ms)
{
    if (!is_next_in_session(schedule, entry))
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
        !leases_bind_scope(&schedule->leases, scope, entry->lease->key, now_ms))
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
    leases_forget_old(&schedule->leases, now_ms);

    for (struct scheduled_job *entry = TAILQ_FIRST(&schedule->entries), *next; entry; entry = next) {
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
    struct scheduled_job *entry = handle;
    struct lease *lease = entry->lease;
    if (lease && lease->current == entry) {
        lease->current = NULL;
        if (session->description)
            lease_set_end(&schedule->leases, lease, REFUSAL_NONE);
        else
            end_lease(schedule, lease, session->end);
    } else if (lease) {
        lease->concurrent--;
    }
    struct schedule_result finished = {job, result, entry->weight,
                                       session->awaits_delivery ? entry->epoch : 0};
    schedule->finished(schedule->context, &finished);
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
                              struct executor *executor, schedule_result_fn *finished, void *context)
{
    static const struct executor_hooks hooks = {
        .finished = on_finished,
        .session_due = on_session_due,
        .session_lost = on_session_lost,
        .room_freed = on_room_freed,
    };
    struct schedule *schedule = NEW(struct schedule);
    *schedule = (struct schedule){
        .settings = settings, .executor = executor, .finished = finished, .context = context};
    TAILQ_INIT(&schedule->entries);
    TAILQ_INIT(&schedule->leases.ended);
    TAILQ_INIT(&schedule->leases.by_use);
    schedule->pass = trigger_new(base, run_pass, schedule);
    schedule->recheck = trigger_new(base, run_pass, schedule);
    executor_set_hooks(executor, &hooks, schedule);
    return schedule;
}

void schedule_destroy(struct schedule *schedule)
{
    if (!schedule)
        return;
    for (struct scheduled_job *entry = TAILQ_FIRST(&schedule->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        remove_entry(schedule, entry);
    }
    leases_release(&schedule->leases);
    trigger_destroy(schedule->pass);
    trigger_destroy(schedule->recheck);
    free(schedule);
}

typedef bool entry_test_fn(const struct scheduled_job *entry, const void *context);

static struct cancel_tally cancel_entries(struct schedule *schedule, entry_test_fn *test, const void *context)
{
    struct cancel_tally tally = {0};
    for (struct scheduled_job *entry = TAILQ_FIRST(&schedule->entries), *next; entry; entry = next) {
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
