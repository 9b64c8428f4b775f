#include "dispatcher/intake.h"

#include "common/alloc/alloc.h"
#include "common/kafka/security.h"
#include "common/log/log.h"
#include "common/loop/offload.h"
#include "dispatcher/commits.h"
#include "dispatcher/group.h"

#include <sys/param.h>

enum {
    TICK_MS = 1000,           /* how far the commit lags; admission does not wait for it */
    TICKS_PER_IDLE_ROUND = 3, /* a round with nothing to commit still notices a deleted topic */
    COMMIT_RETRY_MS = 100,
    MAX_TICKS_UNUSED = 3,
    MAX_TICKS_UNFETCHED = 5, /* doubled by each replacement of the consumer that has not helped */
    MAX_DOUBLINGS = 6,
};

struct intake {
    struct group group;
    struct partition_context shared;
    struct partition **partitions;
    size_t partition_count;
    struct trigger *wake, *tick;
    unsigned ticks, ticks_unused, ticks_unfetched, vain_replacements;
    bool is_replacing_consumer;

    struct offload *round;
    struct commit_slip *slips; /* the round's thread has these three while it runs */
    size_t slip_count;
    struct error round_error;
    bool round_again, regular_round_is_due;
    bool resting; /* after a round that got nowhere */
    struct trigger *rested;
};

static void drop_partitions(struct intake *intake)
{
    for (size_t i = 0; i < intake->partition_count; i++)
        partition_destroy(intake->partitions[i]);
    free(TAKE_PTR(intake->partitions));
    intake->partition_count = 0;
}

static void take_partitions(struct intake *intake, const rd_kafka_topic_partition_list_t *assigned)
{
    intake->partitions = alloc_zeroed((size_t)assigned->cnt, sizeof *intake->partitions);

    /* The topics are in the order in which they are served: control, interactive, bulk. */
    static const enum topic order[JOB_TOPIC_COUNT] = {TOPIC_CONTROL, TOPIC_JOBS, TOPIC_BULK};
    for (size_t i = 0; i < JOB_TOPIC_COUNT; i++)
        for (const rd_kafka_topic_partition_t *entry = assigned->elems;
             entry < assigned->elems + assigned->cnt; entry++)
            if (strcmp(entry->topic, intake->shared.topics.of[order[i]]) == 0)
                intake->partitions[intake->partition_count++] =
                    partition_new(&intake->shared, order[i], entry->partition);
    log_info("assigned %zu partitions", intake->partition_count);
    trigger_soon(intake->shared.commit_wanted);
}

/* Nothing needs to be handed over: what was admitted is in Redis, and the next owner's replays are dropped.
 */
static void on_group_changed(void *context, const rd_kafka_topic_partition_list_t *assigned)
{
    struct intake *intake = context;
    drop_partitions(intake);
    intake->ticks_unused = intake->ticks_unfetched = 0;
    if (assigned)
        take_partitions(intake, assigned);
}

static void handle_stray(struct intake *intake, const rd_kafka_message_t *message)
{
    if (message->err && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        /* The broker's probe reports a refusal, once. */
        const char *text = rd_kafka_message_errstr(message);
        log_write(kafka_is_refusal(message->err, text) ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARNING,
                  "Kafka at %s: %s", intake->shared.settings->kafka, text);
        return;
    }
    for (size_t i = 0; i < intake->partition_count; i++)
        if (partition_is(intake->partitions[i], rd_kafka_topic_name(message->rkt), message->partition))
            partition_reclaim_queue(intake->partitions[i], message->offset);
}

/* Polling is also what tells Kafka that the dispatcher is alive, however long the jobs take. */
static void serve(void *context)
{
    struct intake *intake = context;
    for (rd_kafka_message_t *message; (message = rd_kafka_consumer_poll(intake->shared.consumer, 0));) {
        handle_stray(intake, message);
        rd_kafka_message_destroy(message);
    }
    for (size_t i = 0; i < intake->partition_count; i++)
        partition_pump(intake->partitions[i]);
}

static void write_slips(struct intake *intake, enum round_kind kind)
{
    free(intake->slips);
    intake->slip_count = intake->partition_count;
    intake->slips = alloc_zeroed(intake->slip_count, sizeof *intake->slips);
    for (size_t i = 0; i < intake->slip_count; i++)
        intake->slips[i] = partition_write_slip(intake->partitions[i], kind);
}

static void run_round(void *context)
{
    struct intake *intake = context;
    intake->round_error.number = 0;
    commits_exchange(intake->shared.consumer, intake->slips, intake->slip_count, &intake->round_error);
}

static void start_round(void *context)
{
    struct intake *intake = context;
    intake->round_again = offload_is_busy(intake->round) || intake->resting;
    if (intake->round_again || intake->partition_count == 0 || !store_is_joined(intake->shared.member->store))
        return;
    write_slips(intake, TAKE_AND_LEAVE(intake->regular_round_is_due, false) ? ROUND_REGULAR : ROUND_AWAITED);
    offload_start(intake->round);
}

static void on_rested(void *context)
{
    struct intake *intake = context;
    intake->resting = false;
    if (intake->round_again)
        start_round(intake);
}

static void on_round_done(void *context)
{
    struct intake *intake = context;
    if (intake->round_error.number)
        log_debug("%s", intake->round_error.message);

    bool all_went_through = true;
    for (size_t i = 0; i < intake->slip_count && i < intake->partition_count; i++) {
        const struct commit_slip *slip = &intake->slips[i];
        all_went_through &=
            slip->was_read && (!slip->wants_commit || commit_equal(&slip->found, &slip->wanted));
        partition_read_slip(intake->partitions[i], slip);
    }
    intake->resting = true;
    trigger_after(intake->rested, all_went_through ? 0 : COMMIT_RETRY_MS);
}

rd_kafka_topic_partition_list_t *intake_positions(const struct intake *intake)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new((int)intake->partition_count);
    for (size_t i = 0; i < intake->partition_count; i++)
        partition_list_position(intake->partitions[i], list);
    return list;
}

void intake_refresh_all(struct intake *intake)
{
    for (size_t i = 0; i < intake->partition_count; i++)
        partition_refresh(intake->partitions[i], false);
}

static bool has_any(const struct intake *intake, bool (*is_such)(const struct partition *partition))
{
    for (size_t i = 0; i < intake->partition_count; i++)
        if (is_such(intake->partitions[i]))
            return true;
    return false;
}

static void join_group(struct intake *intake)
{
    if (!intake->is_replacing_consumer)
        group_join(&intake->group);
}

/* Of partitions that were assigned while Redis was away, it knows nothing that would be lost. */
static void review_membership(struct intake *intake)
{
    bool is_unused = intake->partition_count > 0 && !has_any(intake, partition_is_in_use) &&
                     !store_is_joined(intake->shared.member->store);
    intake->ticks_unused = is_unused ? intake->ticks_unused + 1 : 0;
    if (intake->ticks_unused == MAX_TICKS_UNUSED) {
        log_warning("leaving its partitions to other dispatchers until Redis is back");
        group_leave(&intake->group);
    }
    join_group(intake);
}

/* The tick that has passed since it left the group has let it tell Kafka so. */
static void replace_consumer(struct intake *intake)
{
    if (offload_is_busy(intake->round))
        return;
    struct error error;
    if (group_replace_consumer(&intake->group, &error) < 0)
        log_warning("%s", error.message);
    intake->shared.consumer = intake->group.consumer;
    intake->is_replacing_consumer = false;
}

/*
 * From 2.3 on, librdkafka ignores a leader whose epoch is lower than one that it has seen, as that of a
 * re-created topic may be. It then fetches nothing and reports nothing, and only a new consumer forgets.
 */
static void review_consumer(struct intake *intake)
{
    const struct member *member = intake->shared.member;
    if (intake->is_replacing_consumer) {
        replace_consumer(intake);
        return;
    }
    bool is_unfetched = has_any(intake, partition_is_unfetched);
    if (!is_unfetched && intake->partition_count > 0)
        intake->vain_replacements = 0;
    bool should_fetch = broker_is_worth_asking(member->broker) && !member->stopping;
    intake->ticks_unfetched = is_unfetched && should_fetch ? intake->ticks_unfetched + 1 : 0;
    if (intake->ticks_unfetched <= (unsigned)MAX_TICKS_UNFETCHED
                                       << MIN(intake->vain_replacements, MAX_DOUBLINGS))
        return;
    log_warning("replacing the Kafka consumer: it fetches nothing of a partition, although Kafka answers");
    intake->vain_replacements++;
    intake->is_replacing_consumer = true;
    group_leave(&intake->group);
}

void intake_suspect_stray(struct intake *intake)
{
    group_suspect_stray(&intake->group);
}

void intake_note_data_loss(struct intake *intake)
{
    if (intake->partition_count < broker_count_job_partitions(intake->shared.member->broker))
        group_suspect_forgotten_stray(&intake->group);
}

uint64_t intake_count_deleted(const struct intake *intake)
{
    return intake->shared.deleted_records;
}

static void on_tick(void *context)
{
    struct intake *intake = context;
    serve(intake);
    review_consumer(intake);
    review_membership(intake);
    intake_refresh_all(intake);
    bool is_due = ++intake->ticks % TICKS_PER_IDLE_ROUND == 0;
    for (size_t i = 0; i < intake->partition_count && !is_due; i++)
        is_due = partition_has_news(intake->partitions[i]);
    intake->regular_round_is_due |= is_due;
    if (is_due)
        start_round(intake);
}

void intake_refresh(struct intake *intake, const char *partition)
{
    for (size_t i = 0; i < intake->partition_count; i++)
        if (strcmp(partition_name(intake->partitions[i]), partition) == 0)
            partition_refresh(intake->partitions[i], true);
}

bool intake_is_waiting_for_redis(const struct intake *intake)
{
    return has_any(intake, partition_is_waiting_for_redis);
}

void intake_resume(struct intake *intake)
{
    join_group(intake);
    trigger_soon(intake->wake);
}

int intake_check_health(const struct intake *intake, struct error *error)
{
    if (!intake->group.is_assigned)
        return error_set(error, EAGAIN, "joining the consumer group in Kafka at %s",
                         intake->shared.settings->kafka);
    return 0;
}

int intake_new(struct event_base *base, const struct settings *settings, struct member *member,
               struct intake **intake, struct error *error)
{
    struct intake *made = NEW(struct intake);
    made->wake = trigger_new_wakeable(base, serve, made);
    made->tick = trigger_new_periodic(base, TICK_MS, on_tick, made);
    made->round = offload_new(base, run_round, on_round_done, made);
    made->rested = trigger_new(base, on_rested, made);
    made->shared = (struct partition_context){
        .settings = settings,
        .member = member,
        .wake_fd = trigger_fd(made->wake),
        .commit_wanted = trigger_new(base, start_round, made),
        .look_again = trigger_new(base, serve, made),
        .ends = ends_new(base, settings, member->broker),
        .batch_probe = batch_probe_new(base, settings),
    };
    topic_names_init(&made->shared.topics, settings->namespace);
    made->group = (struct group){.settings = settings,
                                 .member = member,
                                 .changed = on_group_changed,
                                 .context = made,
                                 .wake_fd = made->shared.wake_fd};
    if (group_open(&made->group, base, error) < 0) {
        intake_destroy(made);
        return -error->number;
    }
    made->shared.consumer = made->group.consumer;
    *intake = made;
    return 0;
}

/* Returns whether Kafka answers. */
static bool commit_a_last_time(struct intake *intake)
{
    struct error ignored;
    if (!intake->group.consumer || broker_check_health(intake->shared.member->broker, &ignored) < 0)
        return false;
    write_slips(intake, ROUND_LAST);
    run_round(intake);
    return intake->round_error.number == 0;
}

void intake_destroy(struct intake *intake)
{
    if (!intake)
        return;
    offload_destroy(intake->round);
    ends_destroy(intake->shared.ends);
    batch_probe_destroy(intake->shared.batch_probe);
    bool kafka_answers = commit_a_last_time(intake);
    drop_partitions(intake);
    group_close(&intake->group, kafka_answers);
    trigger_destroy(intake->shared.commit_wanted);
    trigger_destroy(intake->shared.look_again);
    trigger_destroy(intake->rested);
    trigger_destroy(intake->tick);
    trigger_destroy(intake->wake);
    free(intake->slips);
    free(intake);
}
