/*
 * The dispatcher's place in the consumer group.
 *
 * One that cannot reach Redis admits nothing, yet Kafka takes it for alive. It cannot tell its own trouble
 * from an outage, in which it must keep its partitions: only it knows their cancels and exactly what may have
 * run. So the others, who see its lease end, bring about a rebalance, and it stays out of the group from then
 * on.
 */
#pragma once

#include "common/member/member.h"

/* `assigned` is NULL when the partitions are taken away. */
typedef void group_changed_fn(void *context, const rd_kafka_topic_partition_list_t *assigned);

struct group {
    const struct settings *settings;
    const struct member *member;
    group_changed_fn *changed;
    void *context;

    rd_kafka_t *consumer;
    bool is_subscribed, is_assigned;
    double rebalanced_at_ms, suspected_at_ms;
    struct trigger *suspicion;
};

/* The first four fields are set. librdkafka adds to `wake_fd` when the consumer should be polled. */
int group_open(struct group *group, struct event_base *base, int wake_fd, struct error *error);

/* It blocks. Accepts a group that failed to open. */
void group_close(struct group *group, bool says_goodbye);

/* Does nothing until the topics exist and Redis is there. */
void group_join(struct group *group);

void group_leave(struct group *group);

/* Another dispatcher's lease has ended. Unless Kafka misses that one too, the partitions are dealt anew. */
void group_suspect_stray(struct group *group);
