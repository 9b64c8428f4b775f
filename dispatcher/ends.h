/* Asks Kafka where the partitions of the job topics end, which is how far a cancel reaches. */
#pragma once

#include "common/member/broker.h"
#include "common/redis/admission.h"

enum {
    AS_OF_NOW = 0,
};

struct ends;

/* It takes `list`, which is NULL on failure. */
typedef void ends_fn(void *context, struct argument_list *list);

struct ends *ends_new(struct event_base *base, const struct settings *settings, struct broker *broker);

/* Questions that are under way fail first. Accepts NULL. */
void ends_destroy(struct ends *ends);

/* With a time, the ends leave out records that were stamped after it. The answer comes from the loop. */
void ends_find(struct ends *ends, int64_t as_of_ms, ends_fn *found, void *context);
