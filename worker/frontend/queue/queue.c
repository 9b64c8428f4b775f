/*
 * The worker pulls its jobs. It claims whenever something may have changed: a slot was freed, Redis woke it,
 * or it has joined again. It never claims more than it can start, so no job waits behind a busy worker.
 */
#include "worker/frontend/queue/queue.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/log/log.h"
#include "common/member/member.h"
#include "common/protocol/limits.h"
#include "common/protocol/session_key.h"
#include "worker/executor/events.h"
#include "worker/frontend/queue/claim_delay.h"
#include "worker/frontend/queue/drain_socket.h"
#include "worker/frontend/queue/worker_metrics.h"

enum {
    HEALTH_CHECK_MS = 100,
    BACKOFF_MS = 500,
    MEMORY_RECHECK_MS = 100,
    BLOB_POLL_MS = 250,
    CPU_UPDATE_MS = 2000,
    DELIVERY_RECHECK_MS = 20,
    DELIVERY_TIMEOUT_MS = 5000,
};

/* A job that the executor has. */
struct claimed_job {
    LIST_ENTRY(claimed_job) link;
    int64_t number, epoch, memory_mib;
    struct task *task;
    double claimed_at_ms;
    struct echoed_headers headers; /* owned */
    bool is_poll, is_bulk;
    bool is_void; /* Redis has given it to others, or forgotten it */
};

struct queue_front {
    const struct settings *settings;
    struct executor *executor;
    struct cluster_member member;
    struct worker_metrics metrics;
    struct drain_socket *drain_socket; /* NULL without a state folder */

    LIST_HEAD(, claimed_job) claims;
    struct trigger *step, *health_check, *backoff_end, *ask_again, *cpu_update, *blob_poll;
    int64_t promised_mib;
    bool was_short_of_memory; /* in the last heartbeat */
    bool backing_off;         /* the runtime has just failed a job, which another worker should get */
    bool claiming, wants_claim, wants_blob_ops;
    int64_t slots_asked_for; /* by the claim that is under way */
    struct claim_delay delay;
    bool was_accepting;
    bool has_declined; /* Redis was told that the worker accepts nothing, perhaps between health checks */
    bool hurried;
    double leave_by_ms;
};

/* Keeping the executor's sessions and their leases in Redis in step. */

/* Identifies a session for a callback that may run after the session has gone. */
struct session_ref {
    struct executor *executor;
    int64_t epoch;
    char key[SESSION_KEY_SIZE];
};

static struct session_ref *session_ref_new(const struct queue_front *front, int64_t epoch)
{
    struct session_ref *ref = NEW(struct session_ref);
    *ref = (struct session_ref){.executor = front->executor, .epoch = epoch};
    return ref;
}

static void on_settled(void *context, bool delivered)
{
    AUTO_FREE struct session_ref *ref = context;
    executor_report_delivery(ref->executor, ref->key, ref->epoch, delivered);
}

static void describe_session(void *context, const char *key, int64_t epoch, const json_t *description)
{
    struct queue_front *front = context;
    if (redis_is_joined(front->member.redis))
        redis_describe_session(front->member.redis, key, epoch, description);
}

/* session.list answers from Redis, which otherwise hears of a session only when one of its jobs ends. */
static void update_cpu(void *context)
{
    struct queue_front *front = context;
    executor_measure_cpu(front->executor);
    executor_each_busy_session(front->executor, describe_session, front);
}

static void on_expiry_answered(void *context, enum redis_answer answer)
{
    AUTO_FREE struct session_ref *expiry = context;
    if (answer == REDIS_YES) {
        log_debug("session %s has expired", expiry->key);
        executor_drop_session(expiry->executor, expiry->key, expiry->epoch, REFUSAL_SESSION_EXPIRED);
    }
}

/* Redis decides whether a session expires, since only it knows whether a job is on its way. */
static void on_session_due(void *context, const char *key, int64_t epoch)
{
    struct queue_front *front = context;
    if (!redis_is_joined(front->member.redis))
        return;
    struct session_ref *expiry = session_ref_new(front, epoch);
    snprintf(expiry->key, sizeof expiry->key, "%s", key);
    redis_end_session(front->member.redis, key, epoch, REFUSAL_SESSION_EXPIRED, on_expiry_answered, expiry);
}

/* If Redis is away, it learns of the loss from the held work when the worker joins again. */
static void on_session_lost(void *context, const char *key, int64_t epoch, enum refusal end)
{
    struct queue_front *front = context;
    if (redis_is_joined_or_joining(front->member.redis))
        redis_end_session(front->member.redis, key, epoch, end, NULL, NULL);
}

static void on_session_refused(void *context, const char *key, int64_t epoch)
{
    struct queue_front *front = context;
    executor_drop_session(front->executor, key, epoch, REFUSAL_NONE);
}

/* Claiming and finishing jobs. */

static void claim_destroy(struct claimed_job *claim)
{
    LIST_REMOVE(claim, link);
    free((char *)claim->headers.traceparent.data);
    free((char *)claim->headers.correlation.data);
    free(claim);
}

static void start_job(struct queue_front *front, const struct taken_job *taken, int64_t now_ms)
{
    struct stored_record record;
    AUTO_JOB struct job job;
    AUTO_PROBLEM struct problem problem = {0};
    bool is_good = stored_record_parse(taken->record, &record, &job, &problem);

    struct claimed_job *claim = NEW(struct claimed_job);
    *claim = (struct claimed_job){
        .number = taken->number,
        .epoch = taken->epoch,
        .memory_mib = taken->memory_mib,
        .claimed_at_ms = clock_monotonic_ms(),
        .headers = {alloc_slice(record.headers.traceparent), alloc_slice(record.headers.correlation)},
        .is_poll = is_good && job_is_poll(&job),
        .is_bulk = taken->is_bulk,
    };
    front->promised_mib += claim->memory_mib;
    LIST_INSERT_HEAD(&front->claims, claim, link);
    struct assignment assignment = {
        .attempt = taken->attempt,
        .queue_ms = source_age_ms(&record.source, now_ms),
        .max_result_bytes = broker_max_result_bytes(front->member.broker),
        .epoch = taken->epoch,
        .opens_session = taken->opens_session,
        .is_concurrent = taken->is_concurrent,
        .problem = is_good ? NULL : &problem,
        .handle = claim,
        .traceparent = claim->headers.traceparent,
        .correlation = claim->headers.correlation,
    };
    claim->task = executor_start(front->executor, &job, &assignment);
}

static void cancel_job(struct queue_front *front, int64_t number)
{
    struct claimed_job *claim;
    LIST_FOREACH (claim, &front->claims, link)
        if (claim->number == number)
            executor_cancel(claim->task);
}

static void on_claimed(void *context, const struct taken_jobs *taken)
{
    struct queue_front *front = context;
    front->claiming = false;
    for (size_t i = 0; taken && i < taken->cancel_count; i++)
        cancel_job(front, taken->cancels[i]);
    for (size_t i = 0; taken && i < taken->job_count; i++)
        start_job(front, &taken->jobs[i], taken->now_ms);
    /* A claim without a free slot learns nothing about the backlog. */
    if (!taken || front->slots_asked_for > 0) {
        outbox_set_lingering(front->member.outbox, taken && taken->has_backlog);
        front->delay.is_saturated =
            taken && taken->has_backlog && (int64_t)taken->job_count >= front->slots_asked_for;
    }
    if (taken && taken->lacks_memory)
        trigger_after(front->ask_again, MEMORY_RECHECK_MS);
    trigger_soon(front->step);
}

static int check_executor(const struct queue_front *front, struct error *error)
{
    return executor_check_descriptors(error) < 0 ? -error->number
                                                 : executor_check_health(front->executor, error);
}

static bool is_accepting(const struct queue_front *front)
{
    struct error ignored;
    return front->member.topics_exist && !front->member.stopping && check_executor(front, &ignored) == 0 &&
           executor_probe_languages(front->executor);
}

static bool tell_if_accepting(struct queue_front *front)
{
    const bool accepting = is_accepting(front);
    front->has_declined |= !accepting;
    return accepting;
}

/* A stopping worker does not wait for polls, which may never let up. They get `session_lost`. */
static bool has_only_polls(const struct queue_front *front)
{
    const struct claimed_job *claim;
    LIST_FOREACH (claim, &front->claims, link)
        if (!claim->is_poll)
            return false;
    return true;
}

static void leave_when_delivered(struct queue_front *front)
{
    if (front->leave_by_ms == 0)
        front->leave_by_ms = clock_monotonic_ms() + DELIVERY_TIMEOUT_MS;
    if (executor_awaits_delivery(front->executor) && !front->hurried &&
        clock_monotonic_ms() < front->leave_by_ms)
        trigger_after(front->step, DELIVERY_RECHECK_MS);
    else
        member_leave(&front->member);
}

/* A job that waits for memory must not keep out the jobs of live sessions, which may free some. */
static int64_t running_jobs_mib(const struct queue_front *front)
{
    int64_t mib = front->promised_mib;
    const struct claimed_job *claim;
    if (executor_is_short_of_memory(front->executor))
        LIST_FOREACH (claim, &front->claims, link)
            mib -= executor_task_awaits_memory(claim->task) ? claim->memory_mib : 0;
    return mib;
}

static enum shared_jobs choose_shared_jobs(struct queue_front *front)
{
    const bool wants_blob_ops = TAKE_AND_LEAVE(front->wants_blob_ops, false);
    if (!tell_if_accepting(front) || front->backing_off)
        return SHARED_NONE;
    if (!executor_is_short_of_memory(front->executor))
        return SHARED_ALL;
    return wants_blob_ops ? SHARED_WITHOUT_SANDBOX : SHARED_NONE;
}

/* A worker with no free slot claims too, for its control operations and cancellations. */
static void send_claim(struct queue_front *front)
{
    struct cluster_member *member = &front->member;
    bool has_room = !member->stopping && !outbox_is_full(member->outbox);
    AUTO_BUFFER struct buffer busy = {0};
    executor_add_busy(front->executor, &busy);
    struct limits ceilings = {.of[LIMIT_MEMORY_MIB] = front->settings->max_memory_mib};
    const int64_t bound_mib = executor_memory_bound(front->executor) >> 20;
    const int64_t running_mib = running_jobs_mib(front);
    struct worker_capacity capacity = {
        .free_slots = has_room ? (int64_t)executor_free_slots(front->executor) : 0,
        .takes_shared = choose_shared_jobs(front),
        .is_empty = running_mib == 0,
        .free_mib = bound_mib * front->settings->overcommit_percent / 100 - running_mib,
        .usual_mib = limits_default(&ceilings).of[LIMIT_MEMORY_MIB],
        .ceiling_mib = ceilings.of[LIMIT_MEMORY_MIB],
        .busy = front->settings->gpu.count > 0 ? buffer_slice(&busy).data : NULL,
    };
    front->claiming = true;
    front->slots_asked_for = capacity.free_slots;
    redis_claim(member->redis, &capacity, on_claimed, front);
}

static void claim_or_leave(void *context)
{
    struct queue_front *front = context;
    struct cluster_member *member = &front->member;
    if (front->claiming || !claim_delay_lets_claim(&front->delay))
        return;
    if (member->stopping && has_only_polls(front))
        leave_when_delivered(front);
    else if (redis_is_joined(member->redis) && TAKE_AND_LEAVE(front->wants_claim, false))
        send_claim(front);
}

static void on_changed(void *context)
{
    struct queue_front *front = context;
    front->wants_claim = true;
    trigger_soon(front->step);
}

static void on_room_changed(void *context)
{
    struct queue_front *front = context;
    if (executor_is_short_of_memory(front->executor) != front->was_short_of_memory)
        redis_send_heartbeat(front->member.redis);
    on_changed(front);
}

/*
 * A session's large files come and go as blobs, so a worker that is short of memory still takes blob
 * operations. Redis has to pass over every other flow to find them, so not every claim asks for them.
 */
static void poll_for_blob_ops(void *context)
{
    struct queue_front *front = context;
    front->wants_blob_ops = executor_is_short_of_memory(front->executor);
    if (front->wants_blob_ops)
        on_changed(front);
}

static void on_backoff_end(void *context)
{
    struct queue_front *front = context;
    front->backing_off = false;
    on_changed(front);
}

static void claim_now(void *context)
{
    struct queue_front *front = context;
    claim_delay_end(&front->delay);
    on_changed(front);
}

static void on_woken(void *context, UNUSED const char *partition)
{
    claim_now(context);
}

static void check_health(void *context)
{
    struct queue_front *front = context;
    bool accepting = is_accepting(front);
    bool is_back = accepting && TAKE_AND_LEAVE(front->has_declined, false);
    if (TAKE_AND_LEAVE(front->was_accepting, accepting) == accepting && !is_back)
        return;
    struct error error;
    if (check_executor(front, &error) < 0)
        log_error("%s", error.message);
    redis_send_heartbeat(front->member.redis);
    on_changed(front);
}

/* Returns false if the result should be published. While Redis is away, joining again returns the job. */
static bool give_back(struct queue_front *front, const struct claimed_job *claim, const struct job *job,
                      const struct result *result)
{
    bool is_workers_fault =
        result->problem.code == PROBLEM_RUNTIME_FAILURE || problem_blames_worker_memory(&result->problem);
    bool is_retried = is_workers_fault && result->attempt < job->max_attempts;
    bool was_stopped = front->hurried && result->status == STATUS_CANCELLED;
    if (job_is_in_session(job) || !(is_retried || was_stopped))
        return false;
    if (redis_is_joined_or_joining(front->member.redis))
        redis_give_back(front->member.redis, claim->number, is_retried);
    front->backing_off = true;
    trigger_after(front->backoff_end, BACKOFF_MS);
    return true;
}

static void on_finished(void *context, void *handle, const struct job *job, const struct result *result,
                        const struct session_report *session)
{
    struct queue_front *front = context;
    struct claimed_job *claim = handle;
    on_changed(front); /* first, so that the claim goes to Redis in one call with the outcome */
    struct finished_job finished = {
        .is_stateless = !job_is_in_session(job),
        .is_bulk = claim->is_bulk,
        .ran_ms = clock_monotonic_ms() - claim->claimed_at_ms,
        .running = front->settings->slots - (int64_t)executor_free_slots(front->executor),
    };
    claim_delay_note_finish(&front->delay, &finished);
    struct outbox_item item = {
        .number = claim->number,
        .may_linger = claim->is_bulk && !job_is_in_session(job),
        .description = session->description,
        .session_end = session->end,
    };
    if (session->awaits_delivery) {
        struct session_ref *ref = session_ref_new(front, claim->epoch);
        session_key_of(job, ref->key);
        item.settled = on_settled;
        item.context = ref;
    }
    if (!claim->is_void && !give_back(front, claim, job, result)) {
        outcome_encode_result(job, result, &claim->headers, broker_max_result_bytes(front->member.broker),
                              &item.outcome);
        item.sample = sample_new(job, result);
        outbox_add(front->member.outbox, &item);
    } else if (item.settled) {
        item.settled(item.context, false);
    }
    front->promised_mib -= claim->memory_mib;
    claim_destroy(claim);
    if (LIST_EMPTY(&front->claims))
        redis_rejoin(front->member.redis);
}

static void add_held_session(void *work, const char *key, int64_t epoch, const json_t *description)
{
    held_work_add_session(work, key, epoch, description);
}

static void on_list_held_work(void *context, struct held_work *work)
{
    struct queue_front *front = context;
    const struct claimed_job *claim;
    LIST_FOREACH (claim, &front->claims, link)
        held_work_add_job(work, claim->number);
    executor_each_session(front->executor, add_held_session, work);
}

/* The worker joins again only when these jobs have ended, so that a session never has two at once. */
static void on_lost(void *context, enum redis_loss loss)
{
    struct queue_front *front = context;
    struct claimed_job *claim;
    LIST_FOREACH (claim, &front->claims, link) {
        claim->is_void = true;
        executor_cancel(claim->task);
    }
    if (loss == REDIS_LEASE_LOST)
        executor_drop_all_sessions(front->executor);
    if (LIST_EMPTY(&front->claims))
        redis_rejoin(front->member.redis);
}

static void on_server_seen(void *context, const char *host, uint16_t port)
{
    struct queue_front *front = context;
    executor_protect_server(front->executor, host, port);
}

static void on_hurry(void *context)
{
    struct queue_front *front = context;
    front->hurried = true;
    struct claimed_job *claim;
    LIST_FOREACH (claim, &front->claims, link)
        executor_cancel(claim->task);
}

static void on_fill_heartbeat(void *context, struct heartbeat *heartbeat)
{
    struct queue_front *front = context;
    heartbeat->accepting = tell_if_accepting(front);
    heartbeat->short_of_memory = front->was_short_of_memory = executor_is_short_of_memory(front->executor);
    heartbeat->description = executor_describe(front->executor);
    executor_add_offers(front->executor, &heartbeat->offers);
}

static int check_ready(void *context, struct error *reason)
{
    struct queue_front *front = context;
    if (check_executor(front, reason) < 0)
        return -reason->number;
    return front->was_accepting ? 0 : error_set(reason, EAGAIN, "finding out which languages can run");
}

static bool has_room_for_events(void *event_publisher)
{
    return event_publisher_has_room(event_publisher);
}

static void publish_event(void *event_publisher, const struct event_record *record)
{
    event_publisher_publish(event_publisher, record);
}

static void on_drain_ordered(void *context, int64_t deadline_ms)
{
    struct queue_front *front = context;
    redis_drain(front->member.redis, deadline_ms);
}

static void queue_front_release(struct queue_front *front)
{
    executor_set_event_sink(front->executor, NULL, NULL);
    drain_socket_close(front->drain_socket);
    executor_set_cpu_sink(front->executor, NULL, NULL);
    member_close(&front->member);
    for (struct claimed_job *claim = LIST_FIRST(&front->claims), *next; claim; claim = next) {
        next = LIST_NEXT(claim, link);
        claim_destroy(claim);
    }
    trigger_destroy(front->step);
    trigger_destroy(front->backoff_end);
    trigger_destroy(front->ask_again);
    trigger_destroy(front->cpu_update);
    trigger_destroy(front->blob_poll);
    trigger_destroy(front->delay.timeout);
    trigger_destroy(front->health_check);
}

int queue_frontend_run(struct event_base *base, const struct settings *settings, struct executor *executor,
                       struct error *error)
{
    static const struct executor_hooks executor_hooks = {
        .finished = on_finished,
        .session_opened = describe_session,
        .session_due = on_session_due,
        .session_lost = on_session_lost,
        .room_changed = on_room_changed,
    };
    static const struct member_hooks member_hooks = {
        .list_held_work = on_list_held_work,
        .session_refused = on_session_refused,
        .lost = on_lost,
        .fill_heartbeat = on_fill_heartbeat,
        .woken = on_woken,
        .changed = on_changed,
        .server_seen = on_server_seen,
        .hurry = on_hurry,
        .check_ready = check_ready,
    };
    CLEANUP(queue_front_release) struct queue_front front = {.settings = settings, .executor = executor};
    front.step = trigger_new(base, claim_or_leave, &front);
    front.backoff_end = trigger_new(base, on_backoff_end, &front);
    front.ask_again = trigger_new(base, on_changed, &front);
    front.cpu_update = trigger_new_periodic(base, CPU_UPDATE_MS, update_cpu, &front);
    front.blob_poll = trigger_new_periodic(base, BLOB_POLL_MS, poll_for_blob_ops, &front);
    front.health_check = trigger_new_periodic(base, HEALTH_CHECK_MS, check_health, &front);

    executor_set_hooks(executor, &executor_hooks, &front);

    if (member_open(&front.member, base, settings, PROGRAM_WORKER, &member_hooks, &front, error) < 0)
        return -error->number;
    /* A state folder that cannot hold a socket is still good for all else. */
    if (settings->state_dir && drain_socket_open(base, settings->state_dir, on_drain_ordered, &front,
                                                 &front.drain_socket, error) < 0)
        log_warning("`sandq-worker drain --wait` will not work: %s", error->message);
    front.delay = (struct claim_delay){front.member.redis, .timeout = trigger_new(base, claim_now, &front)};
    front.metrics = (struct worker_metrics){executor, &front.member};
    worker_metrics_start(&front.metrics);
    executor_set_event_sink(executor, &(struct event_sink){has_room_for_events, publish_event, false, false},
                            &front.member.event_publisher);
    log_info("worker %s has %lld slots on the %s runtime", settings->id, (long long)settings->slots,
             settings->runtime);
    return member_run(&front.member, error);
}
