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
    int wake_fd; /* librdkafka adds to it when the consumer should be polled */

    rd_kafka_t *consumer;
    bool is_subscribed, is_assigned;
    double rebalanced_at_ms, stray_gone_by_ms;
    struct trigger *suspicion;
};

/* The first five fields are set. */
int group_open(struct group *group, struct event_base *base, struct error *error);

/* After group_leave(), and while no thread uses the consumer. The old one stays if this fails. */
int group_replace_consumer(struct group *group, struct error *error);

/* It blocks. Accepts a group that failed to open. */
void group_close(struct group *group, bool says_goodbye);

/* Does nothing until the topics exist and Redis is there. */
void group_join(struct group *group);

void group_leave(struct group *group);

/* Another dispatcher's lease has ended. Unless Kafka misses that one too, the partitions are dealt anew. */
void group_suspect_stray(struct group *group);

/* Redis has lost its data, and with it the lease whose end would have shown a stray. */
void group_suspect_forgotten_stray(struct group *group);
