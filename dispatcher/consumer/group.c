#include "dispatcher/consumer/group.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/log/log.h"
#include "common/loop/offload.h"
#include "dispatcher/fetch/decompression.h"

#include <sys/param.h>

enum {
    MIN_SESSION_TIMEOUT_MS = 6000, /* the least that a broker accepts by default */
    MAX_SESSION_TIMEOUT_MS = 45000,
};

static int64_t session_timeout_ms(const struct settings *settings)
{
    int64_t wanted = MIN(MAX(settings->lease_ms, MIN_SESSION_TIMEOUT_MS), MAX_SESSION_TIMEOUT_MS);
    return MIN(wanted, settings->max_poll_interval_ms);
}

static void on_rebalance(rd_kafka_t *consumer, rd_kafka_resp_err_t event, partition_list *partitions,
                         void *context)
{
    struct consumer_group *group = context;
    group->is_assigned = event == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
    group->rebalanced_at_ms = clock_monotonic_ms();
    group->changed(group->context, group->is_assigned ? partitions : NULL);
    rd_kafka_assign(consumer, group->is_assigned ? partitions : NULL);
}

/* librdkafka takes its time to look again for a topic that was missing when it subscribed. */
void group_join(struct consumer_group *group)
{
    const struct cluster_member *member = group->member;
    if (group->is_subscribed || group->is_assigned || !member->topics_exist ||
        !redis_is_joined(member->redis))
        return;
    AUTO_PARTITIONS partition_list *topics = rd_kafka_topic_partition_list_new(JOB_TOPIC_COUNT);
    for (int i = 0; i < JOB_TOPIC_COUNT; i++)
        rd_kafka_topic_partition_list_add(topics, member->topics.of[i], RD_KAFKA_PARTITION_UA);
    group->is_subscribed = rd_kafka_subscribe(group->consumer, topics) == RD_KAFKA_RESP_ERR_NO_ERROR;
}

void group_leave(struct consumer_group *group)
{
    if (TAKE_AND_LEAVE(group->is_subscribed, false))
        rd_kafka_unsubscribe(group->consumer);
}

/* Leaving and joining again is a consumer's only way to ask for a rebalance. */
static void on_rebalance_due(void *context)
{
    struct consumer_group *group = context;
    if (!group->is_assigned || group->rebalanced_at_ms > group->other_gone_by_ms || group->member->stopping)
        return;
    log_warning("a dispatcher without a lease may still have partitions; rebalancing");
    group_leave(group);
}

void group_plan_rebalance(struct consumer_group *group, double gone_by_ms)
{
    group->other_gone_by_ms = MAX(group->other_gone_by_ms, gone_by_ms);
    trigger_after_at_most(group->rebalance, session_timeout_ms(group->member->settings));
}

static int configure(rd_kafka_conf_t *conf, const struct settings *settings, struct error *error)
{
    static const struct kafka_property fixed[] = {
        /* Partitions need not stay in place, and librdkafka 2.0's cooperative protocol has faults. */
        {"partition.assignment.strategy", "roundrobin"},
        {"heartbeat.interval.ms", "500"},
        {"enable.partition.eof", "true"},
        {"topic.metadata.refresh.interval.ms", "3000"}, /* how soon new partitions are noticed */
        /* These bound what is prefetched for each partition. */
        {"queued.min.messages", "512"},
        {"queued.max.messages.kbytes", "1024"},
        {"max.partition.fetch.bytes", "262144"},
        {NULL, NULL},
    };
    AUTO_FREE char *name = alloc_printf("%s.dispatchers", settings->namespace);
    if (kafka_conf_set_all(conf, fixed, error) < 0 || kafka_conf_set(conf, "group.id", name, error) < 0 ||
        kafka_conf_set_number(conf, "max.poll.interval.ms", settings->max_poll_interval_ms, error) < 0)
        return -error->number;
    return kafka_conf_set_number(conf, "session.timeout.ms", session_timeout_ms(settings), error);
}

static void notify_of_events(rd_kafka_t *consumer, int wake_fd)
{
    CLEANUP(rd_kafka_queue_destroy_at) rd_kafka_queue_t *queue = rd_kafka_queue_get_consumer(consumer);
    kafka_queue_notify(queue, wake_fd);
}

static int open_consumer(struct consumer_group *group, struct error *error)
{
    const struct settings *settings = group->member->settings;
    CLEANUP(rd_kafka_conf_destroy_at) rd_kafka_conf_t *conf = NULL;
    if (daemon_kafka_conf_new(settings, RD_KAFKA_CONSUMER, &conf, error) < 0 ||
        configure(conf, settings, error) < 0 ||
        decompression_configure(conf, settings, BOUND_EACH_FETCH, error) < 0)
        return -error->number;
    rd_kafka_conf_set_opaque(conf, group);
    rd_kafka_conf_set_rebalance_cb(conf, on_rebalance);
    if (kafka_open(settings, RD_KAFKA_CONSUMER, TAKE_PTR(conf), &group->consumer, error) < 0)
        return -error->number;
    rd_kafka_poll_set_consumer(group->consumer);
    notify_of_events(group->consumer, group->wake_fd);
    return 0;
}

int group_open(struct consumer_group *group, struct error *error)
{
    group->rebalance = trigger_new(group->member->base, on_rebalance_due, group);
    return open_consumer(group, error);
}

int group_replace_consumer(struct consumer_group *group, struct error *error)
{
    rd_kafka_t *old = group->consumer;
    if (open_consumer(group, error) < 0)
        return -error->number;
    group->is_assigned = false;
    group->changed(group->context, NULL);
    notify_of_events(old, -1);
    daemon_kafka_destroy(old, 0);
    return 0;
}

static void close_consumer(void *context)
{
    struct consumer_group *group = context;
    if (group->is_subscribed)
        rd_kafka_consumer_close(group->consumer);
    group->changed(group->context, NULL);
    rd_kafka_destroy_flags(group->consumer, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
}

void group_close(struct consumer_group *group, bool tells_kafka)
{
    trigger_destroy(group->rebalance);
    group->is_subscribed = tells_kafka;
    if (group->consumer && !offload_wait_for(close_consumer, group, KAFKA_CLOSE_TIMEOUT_MS)) {
        /* Nothing is left to do but free memory, which that thread may still use. */
        log_warning("the Kafka consumer does not close; exiting without it");
        _exit(EXIT_SUCCESS);
    }
}
