/* The worker's GPUs, each leased to one sandbox at a time. */
#pragma once

#include "common/alloc/string_list.h"
#include "common/base/buffer.h"
#include "common/config/settings.h"
#include "common/protocol/problem.h"

enum {
    MAX_GPUS = 64,
};

/* A set of GPUs has one bit for each --gpu. */
struct gpus {
    const struct setting_list *names;
    uint64_t leased;
};

/* The set that these canonical names mean. False, with `no_capacity`, if the worker lacks one. */
bool gpus_resolve(const struct gpus *gpus, const json_t *wanted, uint64_t *set, struct problem *problem);

void gpus_list(const struct gpus *gpus, uint64_t set, struct string_list *names);

/* Appends the set as needs, with "all" if it is not empty. */
void gpus_add_needs(const struct gpus *gpus, uint64_t set, struct buffer *words);

uint64_t gpus_all(const struct gpus *gpus);
