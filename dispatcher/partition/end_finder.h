/* Asks Kafka where the partitions of the job topics end, which is how far a cancel reaches. */
#pragma once

#include "common/member/member.h"
#include "common/redis/admission.h"

enum {
    AS_OF_NOW = 0,
};

struct end_finder;

/* Takes `list`, which has each partition's name and end offset. It is empty on failure. */
typedef void end_offsets_fn(void *context, struct resp_array list);

struct end_finder *end_finder_new(const struct cluster_member *member);

/* Queries that are under way fail first. */
void end_finder_destroy(struct end_finder *finder);

/* A time other than AS_OF_NOW leaves out the records stamped after it. `found` is called from the loop. */
void end_finder_query(struct end_finder *finder, int64_t as_of_ms, end_offsets_fn *found, void *context);
