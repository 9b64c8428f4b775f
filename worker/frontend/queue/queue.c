/*
 * The worker pulls. It claims whenever something may have changed: a slot was freed, Redis woke it, or it has
 * joined again. It never claims more than it can start, so no job waits behind a busy worker.
 */
#include "worker/frontend/queue/queue.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/log/log.h"
#include "common/protocol/limits.h"
#include "worker/executor/events.h"
#include "worker/frontend/queue/memory_budget.h"
#include "worker/frontend/queue/metrics.h"
#include "worker/frontend/queue/sessions.h"

enum {
    HEALTH_CHECK_MS = 100,
    STAND_BACK_MS = 500,
    MEMORY_RECHECK_MS = 100,
    SETTLING_RECHECK_MS = 20,
    SETTLING_PATIENCE_MS = 5000,
};

/* A job that the executor has. */
struct claim {
    LIST_ENTRY(claim) link;
    int64_t number, epoch, memory_mib;
    struct task *task;
    struct echoed_headers headers; /* owned */
    bool is_poll, is_bulk;
    bool is_void; /* Redis has given it to others, or forgotten it */
};

static void claim_destroy(struct claim *claim)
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

    struct claim *claim = NEW(struct claim);
    claim->number = taken->number;
    claim->epoch = taken->epoch;
    claim->memory_mib = taken->memory_mib;
    front->promised_mib += claim->memory_mib;
    claim->is_bulk = taken->is_bulk;
    claim->is_poll = is_good && job_is_poll(&job);
    claim->headers = (struct echoed_headers){alloc_slice(record.headers.traceparent),
                                             alloc_slice(record.headers.correlation)};
    LIST_INSERT_HEAD(&front->claims, claim, link);
    struct assignment assignment = {
        .attempt = taken->attempt,
        .queue_ms = source_age_ms(&record.source, now_ms),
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
    struct claim *claim;
    LIST_FOREACH (claim, &front->claims, link)
        if (claim->number == number)
            executor_cancel(claim->task);
}

static void on_claimed(void *context, const struct taken *taken)
{
    struct queue_front *front = context;
    front->claiming = false;
    for (size_t i = 0; taken && i < taken->cancel_count; i++)
        cancel_job(front, taken->cancels[i]);
    for (size_t i = 0; taken && i < taken->job_count; i++)
        start_job(front, &taken->jobs[i], taken->now_ms);
    outbox_set_lingering(front->member.outbox, taken && taken->has_backlog);
    if (taken && taken->lacks_memory)
        trigger_after(front->ask_again, MEMORY_RECHECK_MS);
    trigger_soon(front->look);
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

/* Polls may follow one another for ever. Those that are left get `session_lost`, with their sessions. */
static bool has_only_polls(const struct queue_front *front)
{
    const struct claim *claim;
    LIST_FOREACH (claim, &front->claims, link)
        if (!claim->is_poll)
            return false;
    return true;
}

static void leave_when_settled(struct queue_front *front)
{
    if (front->leave_by_ms == 0)
        front->leave_by_ms = clock_monotonic_ms() + SETTLING_PATIENCE_MS;
    if (executor_awaits_delivery(front->executor) && !front->hurried &&
        clock_monotonic_ms() < front->leave_by_ms)
        trigger_after(front->look, SETTLING_RECHECK_MS);
    else
        member_leave(&front->member);
}

/* A worker with no free slot claims too, for its control operations and cancellations. */
static void send_claim(struct queue_front *front)
{
    struct member *member = &front->member;
    bool has_room = !member->stopping && !outbox_is_full(member->outbox);
    AUTO_BUFFER struct buffer busy = {0};
    executor_add_busy(front->executor, &busy);
    struct limits ceilings = {.of[LIMIT_MEMORY_MIB] = front->settings->max_memory_mib};
    struct room room = {
        .free_slots = has_room ? (int64_t)executor_free_slots(front->executor) : 0,
        .takes_shared = tell_if_accepting(front) && !front->standing_back,
        .is_empty = front->promised_mib == 0,
        .free_mib = front->budget_mib - front->promised_mib,
        .usual_mib = limits_default(&ceilings).of[LIMIT_MEMORY_MIB],
        .ceiling_mib = ceilings.of[LIMIT_MEMORY_MIB],
        .busy = front->settings->gpu.count > 0 ? buffer_slice(&busy).data : NULL,
    };
    front->claiming = true;
    store_claim(member->store, &room, on_claimed, front);
}

static void look_for_work(void *context)
{
    struct queue_front *front = context;
    struct member *member = &front->member;
    if (front->claiming)
        return;
    if (member->stopping && has_only_polls(front))
        leave_when_settled(front);
    else if (store_is_joined(member->store) && TAKE_AND_LEAVE(front->wants_claim, false))
        send_claim(front);
}

static void on_changed(void *context)
{
    struct queue_front *front = context;
    front->wants_claim = true;
    trigger_soon(front->look);
}

static void on_step_forward(void *context)
{
    struct queue_front *front = context;
    front->standing_back = false;
    on_changed(front);
}

static void on_woken(void *context, UNUSED const char *partition)
{
    on_changed(context);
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
    store_beat(front->member.store);
    on_changed(front);
}

/* Returns false if the result stands. While Redis is away, joining again returns the job. */
static bool give_back(struct queue_front *front, const struct claim *claim, const struct job *job,
                      const struct result *result)
{
    bool runtime_failed =
        result->problem.code == PROBLEM_RUNTIME_FAILURE && result->attempt < job->max_attempts;
    bool was_stopped = front->hurried && result->status == STATUS_CANCELLED;
    if (job_is_in_session(job) || !(runtime_failed || was_stopped))
        return false;
    if (store_has_sent_stock(front->member.store))
        store_give_back(front->member.store, claim->number, runtime_failed);
    front->standing_back = true;
    trigger_after(front->step_forward, STAND_BACK_MS);
    return true;
}

static void on_finished(void *context, void *handle, const struct job *job, const struct result *result,
                        const struct session_report *session)
{
    struct queue_front *front = context;
    struct claim *claim = handle;
    on_changed(front); /* first, so that the claim goes to Redis in one call with the outcome */
    struct posting posting = {
        .number = claim->number,
        .may_linger = claim->is_bulk && !job_is_in_session(job),
        .description = session->description,
        .session_end = session->end,
    };
    if (session->awaits_delivery)
        queue_settle_on_delivery(front, job, claim->epoch, &posting);
    if (!claim->is_void && !give_back(front, claim, job, result)) {
        outcome_encode_result(job, result, &claim->headers, (size_t)front->settings->max_record_bytes,
                              &posting.outcome);
        posting.sample = sample_new(job, result);
        outbox_post(front->member.outbox, &posting);
    } else if (posting.settled) {
        posting.settled(posting.context, false);
    }
    front->promised_mib -= claim->memory_mib;
    claim_destroy(claim);
    if (LIST_EMPTY(&front->claims))
        store_rejoin(front->member.store);
}

static void add_session_to_stock(void *stock, const char *key, int64_t epoch, const json_t *description)
{
    stock_add_session(stock, key, epoch, description);
}

static void on_take_stock(void *context, struct stock *stock)
{
    struct queue_front *front = context;
    const struct claim *claim;
    LIST_FOREACH (claim, &front->claims, link)
        stock_add_job(stock, claim->number);
    executor_each_session(front->executor, add_session_to_stock, stock);
}

/* The worker joins again only when these jobs have ended, so that a session never has two at once. */
static void on_lost(void *context, enum store_loss loss)
{
    struct queue_front *front = context;
    struct claim *claim;
    LIST_FOREACH (claim, &front->claims, link) {
        claim->is_void = true;
        executor_cancel(claim->task);
    }
    if (loss == STORE_LEASE_LOST)
        executor_drop_all_sessions(front->executor);
    if (LIST_EMPTY(&front->claims))
        store_rejoin(front->member.store);
}

static void on_hurry(void *context)
{
    struct queue_front *front = context;
    front->hurried = true;
    struct claim *claim;
    LIST_FOREACH (claim, &front->claims, link)
        executor_cancel(claim->task);
}

static void on_advertise(void *context, struct advert *advert)
{
    struct queue_front *front = context;
    advert->accepting = tell_if_accepting(front);
    advert->description = executor_describe(front->executor);
    executor_add_offers(front->executor, &advert->offers);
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

static void queue_front_release(struct queue_front *front)
{
    events_set_sink(front->executor, NULL, NULL);
    member_close(&front->member);
    for (struct claim *claim = LIST_FIRST(&front->claims), *next; claim; claim = next) {
        next = LIST_NEXT(claim, link);
        claim_destroy(claim);
    }
    trigger_destroy(front->look);
    trigger_destroy(front->step_forward);
    trigger_destroy(front->ask_again);
    trigger_destroy(front->health_check);
}

int queue_frontend_run(struct event_base *base, const struct settings *settings, struct executor *executor,
                       struct error *error)
{
    static const struct executor_hooks executor_hooks = {
        .finished = on_finished,
        .session_opened = queue_on_session_opened,
        .session_due = queue_on_session_due,
        .session_lost = queue_on_session_lost,
        .room_freed = on_changed,
    };
    static const struct member_hooks member_hooks = {
        .take_stock = on_take_stock,
        .session_refused = queue_on_session_refused,
        .lost = on_lost,
        .advertise = on_advertise,
        .woken = on_woken,
        .changed = on_changed,
        .hurry = on_hurry,
        .check_ready = check_ready,
    };
    CLEANUP(queue_front_release) struct queue_front front = {.settings = settings, .executor = executor};
    front.look = trigger_new(base, look_for_work, &front);
    front.step_forward = trigger_new(base, on_step_forward, &front);
    front.ask_again = trigger_new(base, on_changed, &front);
    front.budget_mib = memory_budget_mib(settings);
    front.health_check = trigger_new_periodic(base, HEALTH_CHECK_MS, check_health, &front);

    executor_set_hooks(executor, &executor_hooks, &front);

    struct membership membership = {PROGRAM_WORKER, settings->id};
    if (member_open(&front.member, base, settings, &membership, &member_hooks, &front, error) < 0)
        return -error->number;
    queue_serve_metrics(&front);
    events_set_sink(executor, &(struct event_sink){has_room_for_events, publish_event, false, false},
                    &front.member.event_publisher);
    log_info("worker %s has %lld slots on the %s runtime", settings->id, (long long)settings->slots,
             settings->runtime);
    return member_run(&front.member, error);
}
