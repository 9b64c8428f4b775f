/* Watches for topics whose settings are weaker than the guarantees need. */
#pragma once

#include "common/member/member.h"

struct durability;

struct durability *durability_new(struct cluster_member *member);

/* Call it before member_close(). Accepts NULL. */
void durability_destroy(struct durability *durability);

/* Call it when Kafka may have become reachable, so that the first check need not wait. */
void durability_resume(struct durability *durability);

/* Gives the last check's [{topic, setting, value, needed}], which is borrowed. */
json_t *durability_weak_topics(const struct durability *durability);

void durability_expose(const struct durability *durability, struct buffer *text);
