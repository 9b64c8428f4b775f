/*
 * Divides the worker's file descriptors among their uses when it starts. The worker then offers and admits no
 * more than it can hold, even if every use is at its bound at once.
 */
#pragma once

#include "common/config/settings.h"
#include "common/loop/descriptors.h"

/* How many of each there may be. */
struct descriptor_budget {
    int64_t slots, sessions, spares;
    int64_t shares[SHARE_COUNT];
};

/* Returns the least `available` that would do. `budget` is written only if that many are available. */
int64_t descriptor_budget_plan(const struct settings *settings, int64_t available,
                               struct descriptor_budget *budget);

/* Raises the limit, and lowers the settings and the shares to fit it. Fails if not even one job would fit. */
int descriptor_budget_apply(struct settings *settings, struct error *error);
