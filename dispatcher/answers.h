/*
 * Publishes the results that no worker will: reached_limits, jobs that were cancelled, expired or lost,
 * outcomes that a dead member had recorded, and questions about the cluster. Also the end of a dead worker's
 * sessions.
 */
#pragma once

#include "dispatcher/durability.h"

/* Start with {.settings, .member, .durability}. */
struct answers {
    const struct settings *settings;
    struct member *member;
    const struct durability *durability;
    size_t calls_under_way;
    bool taking, take_again;
};

/* Takes whatever is waiting in Redis. */
void answers_take(struct answers *answers);
