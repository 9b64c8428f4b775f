/*
 * Divides the worker's file descriptors among their uses, once, as it starts. The worker then advertises and
 * admits no more than it can hold, even with every use at its bound at the same time.
 */
#pragma once

#include "common/config/settings.h"
#include "common/loop/descriptors.h"

/* How many of each there may be. */
struct descriptor_budget {
    int64_t slots, sessions, spares;
    int64_t shares[SHARE_COUNT];
};

/* Pure. Returns the least `available` that would do; `budget` is written only if there are that many. */
int64_t descriptor_budget_plan(const struct settings *settings, int64_t available,
                               struct descriptor_budget *budget);

/* Raises the limit, and lowers the settings and the shares to fit it. Fails if not even one job would fit. */
int descriptor_budget_apply(struct settings *settings, struct error *error);
