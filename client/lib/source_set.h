/* A set of places in Kafka, at about a bit for each offset that it spans. Zeroed is empty. */
#pragma once

#include "common/base/map.h"
#include "common/protocol/job.h"

struct source_set {
    struct map pages;
};

void source_set_release(struct source_set *set);

/* Returns 1 if it was not there before. */
int source_set_add(struct source_set *set, const struct source *source, struct error *error);
