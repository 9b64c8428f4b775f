/* Tells Redis, every two seconds, how many records this dispatcher's partitions still have in Kafka. */
#pragma once

#include "dispatcher/intake.h"

struct lag;

struct lag *lag_new(struct event_base *base, const struct settings *settings, struct member *member,
                    const struct intake *intake);

/* Before the intake and the member. Accepts NULL. */
void lag_destroy(struct lag *lag);
