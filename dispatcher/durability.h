/* Watches for topics whose settings are weaker than the guarantees need. */
#pragma once

#include "common/base/buffer.h"
#include "common/member/member.h"

#include <jansson.h>

struct durability;

struct durability *durability_new(struct event_base *base, const struct settings *settings,
                                  struct member *member);

/* Before the member. Accepts NULL. */
void durability_destroy(struct durability *durability);

/* Kafka may have become reachable, so the first look need not wait. */
void durability_resume(struct durability *durability);

/* [{topic, setting, value, needed}], as last seen. It is borrowed. */
json_t *durability_weak_topics(const struct durability *durability);

void durability_expose(const struct durability *durability, struct buffer *text);
