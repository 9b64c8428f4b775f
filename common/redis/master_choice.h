/* Which server is the master, given what each Sentinel says. */
#pragma once

#include "common/redis/address.h"

struct sentinel_view {
    struct redis_endpoint master;
    int64_t epoch;         /* of the configuration; each failover raises it */
    bool is_promoting;     /* this Sentinel is replacing `master`, and has no successor yet */
    bool reaches_majority; /* of all Sentinels */
};

/* Zeroed before any Sentinel has answered. */
struct master_choice {
    struct redis_endpoint master;
    int64_t epoch;
    bool is_doubted; /* the last attempt to connect to it failed */
};

/* Updates `choice`, which stays as it is without a better view. Returns whether a failover is under way. */
bool master_choice_update(struct master_choice *choice, const struct sentinel_view *views, size_t count);
