/* Tells Redis, every two seconds, how many records this dispatcher's partitions still have in Kafka. */
#pragma once

#include "dispatcher/consumer/consumer.h"

struct lag;

struct lag *lag_new(struct cluster_member *member, const struct job_consumer *consumer);

/* Call it before destroying the consumer and the member. Accepts NULL. */
void lag_destroy(struct lag *lag);
