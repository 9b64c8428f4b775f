/*
 * The dispatcher's membership of Kafka's consumer group.
 *
 * A dispatcher that cannot reach Redis admits nothing, yet Kafka takes it for alive. It must not leave by
 * itself: if Redis is down, no other process knows its partitions' cancels and what may have run. So the
 * other dispatchers force a rebalance when its lease ends, and it then stays out.
 */
#pragma once

#include "common/member/member.h"

/* `assigned` is NULL when the partitions are taken away. */
typedef void group_changed_fn(void *context, const partition_list *assigned);

struct consumer_group {
    const struct cluster_member *member;
    group_changed_fn *changed;
    void *context;
    int wake_fd; /* an eventfd that says when to poll the consumer */

    rd_kafka_t *consumer;
    bool is_subscribed, is_assigned;
    double rebalanced_at_ms, other_gone_by_ms;
    struct trigger *rebalance;
};

/* Set the first four fields before the call. */
int group_open(struct consumer_group *group, struct error *error);

/* Call it after group_leave(), while no thread uses the consumer. The old consumer stays if this fails. */
int group_replace_consumer(struct consumer_group *group, struct error *error);

/* Blocks. Accepts a group that failed to open. */
void group_close(struct consumer_group *group, bool tells_kafka);

/* Does nothing until the topics exist and the member has joined Redis. */
void group_join(struct consumer_group *group);

void group_leave(struct consumer_group *group);

/*
 * Another dispatcher has been without Redis since `gone_by_ms` at the latest. This forces a rebalance after a
 * session timeout, unless Kafka has had one since that time.
 */
void group_plan_rebalance(struct consumer_group *group, double gone_by_ms);
