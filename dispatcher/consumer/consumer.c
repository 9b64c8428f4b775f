#include "dispatcher/consumer/consumer.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/log/log.h"
#include "common/loop/offload.h"
#include "dispatcher/consumer/group.h"
#include "dispatcher/partition/partition.h"

#include <sys/param.h>

enum {
    TICK_MS = 1000,           /* how far the commit lags; admission does not wait for it */
    TICKS_PER_IDLE_ROUND = 3, /* a round with nothing to commit still notices a deleted topic */
    COMMIT_RETRY_MS = 100,
    MAX_TICKS_UNUSED = 3,
    MAX_TICKS_UNFETCHED = 5, /* doubled by each replacement of the consumer that has not helped */
    MAX_DOUBLINGS = 6,
    COMMIT_TIMEOUT_MS = 3000,
};

struct job_consumer {
    struct consumer_group group;
    struct partition_context shared;
    struct partition **partitions;
    size_t partition_count;
    struct trigger *wake, *tick;
    unsigned ticks, ticks_unused, ticks_unfetched, futile_replacements;
    bool is_replacing_consumer;

    struct offload *round;
    struct commit_request *requests; /* the round's thread has these three while it runs */
    size_t request_count;
    struct error round_error;
    bool round_again, regular_round_is_due;
    bool resting; /* between rounds, and for longer after a failed one */
    struct trigger *rested;
};

static void drop_partitions(struct job_consumer *consumer)
{
    for (size_t i = 0; i < consumer->partition_count; i++)
        partition_destroy(consumer->partitions[i]);
    free(TAKE_PTR(consumer->partitions));
    consumer->partition_count = 0;
}

static void take_partitions(struct job_consumer *consumer, const partition_list *assigned)
{
    consumer->partitions = alloc_zeroed((size_t)assigned->cnt, sizeof *consumer->partitions);

    /* The topics are in the order in which they are served: control, interactive, bulk. */
    static const enum topic order[JOB_TOPIC_COUNT] = {TOPIC_CONTROL, TOPIC_JOBS, TOPIC_BULK};
    for (size_t i = 0; i < JOB_TOPIC_COUNT; i++)
        for (const rd_kafka_topic_partition_t *entry = assigned->elems;
             entry < assigned->elems + assigned->cnt; entry++)
            if (strcmp(entry->topic, consumer->shared.member->topics.of[order[i]]) == 0)
                consumer->partitions[consumer->partition_count++] =
                    partition_new(&consumer->shared, order[i], entry->partition);
    log_info("assigned %zu partitions", consumer->partition_count);
    trigger_soon(consumer->shared.commit_wanted);
}

/* Nothing is handed over: Redis has the admitted jobs, and where each flow continues. */
static void on_group_changed(void *context, const partition_list *assigned)
{
    struct job_consumer *consumer = context;
    drop_partitions(consumer);
    consumer->ticks_unused = consumer->ticks_unfetched = 0;
    if (assigned)
        take_partitions(consumer, assigned);
}

static void handle_main_queue(struct job_consumer *consumer, const rd_kafka_message_t *message)
{
    if (message->err && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        /* The broker's probe already reports a refused login. */
        const char *text = rd_kafka_message_errstr(message);
        log_write(kafka_is_refusal(message->err, text) ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARNING,
                  "Kafka at %s: %s", consumer->shared.settings->kafka, text);
        return;
    }
    for (size_t i = 0; i < consumer->partition_count; i++) {
        struct partition *partition = consumer->partitions[i];
        if (partition->index == message->partition &&
            strcmp(partition->topic_name, rd_kafka_topic_name(message->rkt)) == 0)
            partition_reopen_queue(partition);
    }
}

/* Polling is also what tells Kafka that the dispatcher is alive, however long the jobs take. */
static void serve(void *context)
{
    struct job_consumer *consumer = context;
    for (rd_kafka_message_t *message; (message = rd_kafka_consumer_poll(consumer->shared.kafka, 0));) {
        handle_main_queue(consumer, message);
        rd_kafka_message_destroy(message);
    }
    for (size_t i = 0; i < consumer->partition_count; i++)
        partition_pump(consumer->partitions[i]);
}

static const rd_kafka_topic_partition_t *answer_for(const partition_list *list,
                                                    const struct commit_request *request)
{
    const rd_kafka_topic_partition_t *entry =
        list ? rd_kafka_topic_partition_list_find(list, request->topic, request->index) : NULL;
    return entry && !entry->err ? entry : NULL;
}

static int read_commits(struct job_consumer *consumer)
{
    struct commit_request *requests = consumer->requests;
    size_t count = consumer->request_count;
    AUTO_PARTITIONS partition_list *list = rd_kafka_topic_partition_list_new((int)count);
    for (size_t i = 0; i < count; i++)
        rd_kafka_topic_partition_list_add(list, requests[i].topic, requests[i].index);
    rd_kafka_resp_err_t code = rd_kafka_committed(consumer->shared.kafka, list, COMMIT_TIMEOUT_MS);
    if (code)
        return error_set(&consumer->round_error, EIO, "cannot read the group's offsets: %s",
                         rd_kafka_err2str(code));

    for (struct commit_request *request = requests; request < requests + count; request++) {
        const rd_kafka_topic_partition_t *entry = answer_for(list, request);
        request->was_read = entry != NULL;
        if (entry)
            request->found =
                commit_parse(entry->offset, (struct slice){entry->metadata, entry->metadata_size});
    }
    return 0;
}

static bool needs_writing(const struct commit_request *request)
{
    bool vanished = request->expects_commit && request->found.offset == NO_OFFSET;
    return request->was_read && request->wants_commit && !vanished &&
           (request->must_write || !commit_equal(&request->found, &request->wanted));
}

static void add_commit(partition_list *list, const struct commit_request *request)
{
    char metadata[COMMIT_METADATA_SIZE];
    commit_format(&request->wanted, metadata);
    rd_kafka_topic_partition_t *entry =
        rd_kafka_topic_partition_list_add(list, request->topic, request->index);
    entry->offset = request->wanted.offset;
    entry->metadata = alloc_string(metadata);
    entry->metadata_size = strlen(metadata);
}

static int write_commits(struct job_consumer *consumer)
{
    struct commit_request *requests = consumer->requests;
    size_t count = consumer->request_count;
    AUTO_PARTITIONS partition_list *list = rd_kafka_topic_partition_list_new((int)count);
    for (size_t i = 0; i < count; i++)
        if (needs_writing(&requests[i]))
            add_commit(list, &requests[i]);
    if (list->cnt == 0)
        return 0;

    /* rd_kafka_commit() has no timeout. */
    CLEANUP(rd_kafka_queue_destroy_at) rd_kafka_queue_t *queue = rd_kafka_queue_new(consumer->shared.kafka);
    rd_kafka_resp_err_t code = rd_kafka_commit_queue(consumer->shared.kafka, list, queue, NULL, NULL);
    CLEANUP(rd_kafka_event_destroy_at)
    rd_kafka_event_t *answer = code ? NULL : rd_kafka_queue_poll(queue, COMMIT_TIMEOUT_MS);
    if (!code)
        code = answer ? rd_kafka_event_error(answer) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    if (code)
        return error_set(&consumer->round_error, EIO, "cannot commit offsets: %s", rd_kafka_err2str(code));

    for (struct commit_request *request = requests; request < requests + count; request++) {
        request->was_written =
            needs_writing(request) && answer_for(rd_kafka_event_topic_partition_list(answer), request);
        if (request->was_written)
            request->found = request->wanted;
    }
    return 0;
}

static void make_requests(struct job_consumer *consumer, enum round_kind kind)
{
    free(consumer->requests);
    consumer->request_count = consumer->partition_count;
    consumer->requests = alloc_zeroed(consumer->request_count, sizeof *consumer->requests);
    for (size_t i = 0; i < consumer->request_count; i++)
        consumer->requests[i] = partition_request_commit(consumer->partitions[i], kind);
}

/*
 * A commit round blocks, and so runs on a thread. Reading the commits first reveals a deleted topic: Kafka
 * drops its commits, and a blind write would carry them over to the new topic.
 */
static void run_round(void *context)
{
    struct job_consumer *consumer = context;
    consumer->round_error.number = 0;
    if (consumer->request_count > 0 && read_commits(consumer) == 0)
        write_commits(consumer);
}

static void start_round(void *context)
{
    struct job_consumer *consumer = context;
    consumer->round_again = offload_is_busy(consumer->round) || consumer->resting;
    if (consumer->round_again || consumer->partition_count == 0 ||
        !redis_is_joined(consumer->shared.member->redis))
        return;
    make_requests(consumer,
                  TAKE_AND_LEAVE(consumer->regular_round_is_due, false) ? ROUND_REGULAR : ROUND_AWAITED);
    offload_start(consumer->round);
}

static void on_rested(void *context)
{
    struct job_consumer *consumer = context;
    consumer->resting = false;
    if (consumer->round_again)
        start_round(consumer);
}

static void on_round_done(void *context)
{
    struct job_consumer *consumer = context;
    if (consumer->round_error.number)
        log_debug("%s", consumer->round_error.message);

    bool all_went_through = true;
    for (size_t i = 0; i < consumer->request_count && i < consumer->partition_count; i++) {
        const struct commit_request *request = &consumer->requests[i];
        all_went_through &= request->was_read && (request->was_written || !request->must_write) &&
                            (!request->wants_commit || commit_equal(&request->found, &request->wanted));
        partition_note_commit(consumer->partitions[i], request);
    }
    consumer->resting = true;
    trigger_after(consumer->rested, all_went_through ? 0 : COMMIT_RETRY_MS);
}

partition_list *consumer_positions(const struct job_consumer *consumer)
{
    partition_list *list = rd_kafka_topic_partition_list_new((int)consumer->partition_count);
    for (size_t i = 0; i < consumer->partition_count; i++) {
        const struct partition *partition = consumer->partitions[i];
        if (partition->adopted)
            rd_kafka_topic_partition_list_add(list, partition->topic_name, partition->index)->offset =
                partition_count_admitted(partition);
    }
    return list;
}

void consumer_refresh_all(struct job_consumer *consumer)
{
    for (size_t i = 0; i < consumer->partition_count; i++)
        partition_refresh(consumer->partitions[i], false);
}

static bool is_in_use(const struct partition *partition)
{
    return partition->redis_has_answered;
}

static bool lacks_fetch(const struct partition *partition)
{
    return !partition->tail.has_fetched && rd_kafka_queue_length(partition->tail.queue) == 0;
}

static bool is_admitting(const struct partition *partition)
{
    return partition->admitting;
}

static bool has_any(const struct job_consumer *consumer, bool (*is_such)(const struct partition *partition))
{
    for (size_t i = 0; i < consumer->partition_count; i++)
        if (is_such(consumer->partitions[i]))
            return true;
    return false;
}

static void join_group(struct job_consumer *consumer)
{
    if (!consumer->is_replacing_consumer)
        group_join(&consumer->group);
}

/* Partitions that were assigned while Redis was away can be given up, since nothing is known about them. */
static void review_membership(struct job_consumer *consumer)
{
    bool is_unused = consumer->partition_count > 0 && !has_any(consumer, is_in_use) &&
                     !redis_is_joined(consumer->shared.member->redis);
    consumer->ticks_unused = is_unused ? consumer->ticks_unused + 1 : 0;
    if (consumer->ticks_unused == MAX_TICKS_UNUSED) {
        log_warning("leaving its partitions to other dispatchers until Redis is back");
        group_leave(&consumer->group);
    }
    join_group(consumer);
}

/* A tick has passed since group_leave(), which has given the old consumer time to tell Kafka. */
static void replace_consumer(struct job_consumer *consumer)
{
    if (offload_is_busy(consumer->round))
        return;
    struct error error;
    if (group_replace_consumer(&consumer->group, &error) < 0)
        log_warning("%s", error.message);
    consumer->shared.kafka = consumer->group.consumer;
    consumer->is_replacing_consumer = false;
}

/*
 * From 2.3 on, librdkafka ignores a leader whose epoch is lower than one that it has seen, as that of a
 * re-created topic may be. It then fetches nothing and reports nothing, and only a new consumer forgets.
 */
static void review_consumer(struct job_consumer *consumer)
{
    const struct cluster_member *member = consumer->shared.member;
    if (consumer->is_replacing_consumer) {
        replace_consumer(consumer);
        return;
    }
    bool is_unfetched = has_any(consumer, lacks_fetch);
    if (!is_unfetched && consumer->partition_count > 0)
        consumer->futile_replacements = 0;
    bool should_fetch = broker_is_worth_asking(member->broker) && !member->stopping;
    consumer->ticks_unfetched = is_unfetched && should_fetch ? consumer->ticks_unfetched + 1 : 0;
    if (consumer->ticks_unfetched <= (unsigned)MAX_TICKS_UNFETCHED
                                         << MIN(consumer->futile_replacements, MAX_DOUBLINGS))
        return;
    log_warning("replacing the Kafka consumer: it fetches nothing of a partition, although Kafka answers");
    consumer->futile_replacements++;
    consumer->is_replacing_consumer = true;
    group_leave(&consumer->group);
}

void consumer_note_reclaim(struct job_consumer *consumer)
{
    double half_lease_ms = (double)consumer->shared.settings->lease_ms / 2;
    group_plan_rebalance(&consumer->group, clock_monotonic_ms() - half_lease_ms);
}

void consumer_note_data_loss(struct job_consumer *consumer)
{
    if (consumer->partition_count < broker_count_job_partitions(consumer->shared.member->broker))
        group_plan_rebalance(&consumer->group, clock_monotonic_ms());
}

uint64_t consumer_count_deleted(const struct job_consumer *consumer)
{
    return consumer->shared.deleted_records;
}

static void on_tick(void *context)
{
    struct job_consumer *consumer = context;
    serve(consumer);
    review_consumer(consumer);
    review_membership(consumer);
    for (size_t i = 0; i < consumer->partition_count; i++)
        partition_tick(consumer->partitions[i]);
    backlog_consumer_tend(consumer->shared.backlog_consumer, 0);
    bool is_due = ++consumer->ticks % TICKS_PER_IDLE_ROUND == 0;
    for (size_t i = 0; i < consumer->partition_count && !is_due; i++)
        is_due = partition_wants_round(consumer->partitions[i]);
    consumer->regular_round_is_due |= is_due;
    if (is_due)
        start_round(consumer);
}

void consumer_refresh(struct job_consumer *consumer, const char *partition)
{
    for (size_t i = 0; i < consumer->partition_count; i++)
        if (strcmp(consumer->partitions[i]->name, partition) == 0)
            partition_refresh(consumer->partitions[i], true);
}

bool consumer_is_waiting_for_redis(const struct job_consumer *consumer)
{
    return has_any(consumer, is_admitting);
}

void consumer_resume(struct job_consumer *consumer)
{
    join_group(consumer);
    trigger_soon(consumer->wake);
}

int consumer_check_health(const struct job_consumer *consumer, struct error *error)
{
    if (!consumer->group.is_assigned)
        return error_set(error, EAGAIN, "joining the consumer group in Kafka at %s",
                         consumer->shared.settings->kafka);
    return 0;
}

int consumer_new(struct cluster_member *member, struct job_consumer **consumer, struct error *error)
{
    struct event_base *base = member->base;
    struct job_consumer *made = NEW(struct job_consumer);
    made->wake = trigger_new_wakeable(base, serve, made);
    made->tick = trigger_new_periodic(base, TICK_MS, on_tick, made);
    made->round = offload_new(base, run_round, on_round_done, made);
    made->rested = trigger_new(base, on_rested, made);
    made->shared = (struct partition_context){
        .settings = member->settings,
        .member = member,
        .wake_fd = trigger_fd(made->wake),
        .commit_wanted = trigger_new(base, start_round, made),
        .pump_all = trigger_new(base, serve, made),
        .end_finder = end_finder_new(member),
        .batch_probe = batch_probe_new(base, member->settings),
    };
    made->group = (struct consumer_group){
        .member = member, .changed = on_group_changed, .context = made, .wake_fd = made->shared.wake_fd};
    if (group_open(&made->group, error) < 0) {
        consumer_destroy(made);
        return -error->number;
    }
    made->shared.kafka = made->group.consumer;
    *consumer = made;
    return 0;
}

/* Returns whether Kafka answers. */
static bool commit_a_last_time(struct job_consumer *consumer)
{
    struct error ignored;
    if (!consumer->group.consumer || broker_check_health(consumer->shared.member->broker, &ignored) < 0)
        return false;
    make_requests(consumer, ROUND_LAST);
    run_round(consumer);
    return consumer->round_error.number == 0;
}

void consumer_destroy(struct job_consumer *consumer)
{
    if (!consumer)
        return;
    offload_destroy(consumer->round);
    end_finder_destroy(consumer->shared.end_finder);
    batch_probe_destroy(consumer->shared.batch_probe);
    bool kafka_answers = commit_a_last_time(consumer);
    drop_partitions(consumer);
    backlog_consumer_tend(consumer->shared.backlog_consumer, kafka_answers ? KAFKA_CLOSE_TIMEOUT_MS : 0);
    group_close(&consumer->group, kafka_answers);
    trigger_destroy(consumer->shared.commit_wanted);
    trigger_destroy(consumer->shared.pump_all);
    trigger_destroy(consumer->rested);
    trigger_destroy(consumer->tick);
    trigger_destroy(consumer->wake);
    free(consumer->requests);
    free(consumer);
}
