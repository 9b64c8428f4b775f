/*
 * The dispatcher's membership of Kafka's consumer group.
 *
 * A dispatcher that cannot reach Redis admits nothing, yet Kafka takes it for alive. It cannot leave by
 * itself, because the cause may be an outage of Redis, and then only it knows its partitions' cancels and
 * what may have run. So the other dispatchers, which see its lease end, force a rebalance, and it then stays
 * out.
 */
#pragma once

#include "common/member/member.h"

/* `assigned` is NULL when the partitions are taken away. */
typedef void group_changed_fn(void *context, const partition_list *assigned);

struct consumer_group {
    const struct settings *settings;
    const struct cluster_member *member;
    group_changed_fn *changed;
    void *context;
    int wake_fd; /* an eventfd that says when to poll the consumer */

    rd_kafka_t *consumer;
    bool is_subscribed, is_assigned;
    double rebalanced_at_ms, other_gone_by_ms;
    struct trigger *rebalance;
};

/* Set the first five fields before. */
int group_open(struct consumer_group *group, struct event_base *base, struct error *error);

/* Call it after group_leave(), while no thread uses the consumer. The old consumer stays if this fails. */
int group_replace_consumer(struct consumer_group *group, struct error *error);

/* Blocks. Accepts a group that failed to open. */
void group_close(struct consumer_group *group, bool tells_kafka);

/* Does nothing until the topics exist and the member has joined Redis. */
void group_join(struct consumer_group *group);

void group_leave(struct consumer_group *group);

/* Another dispatcher's lease has ended. Forces a rebalance later, unless Kafka starts one by then. */
void group_note_reclaim(struct consumer_group *group);

/* Does the same after a loss of data, which also loses the lease that would have ended. */
void group_note_data_loss(struct consumer_group *group);
