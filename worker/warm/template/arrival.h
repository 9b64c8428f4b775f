/* Turns a fork of the template into what a task's first process is just before its exec. */
#pragma once

#include "common/base/slice.h"
#include "worker/warm/door.h"

#include <stdbool.h>

struct arrival {
    struct warm_order order;
    struct slice arguments; /* within the order */
    bool has_room_for_stack;
};

/* Waits for the agent's order. Exits if none comes, or if any step fails. FAILURE_FD stays open. */
void arrival_settle(struct arrival *arrival, int line);

/* NULL-terminated, for an exec. */
char **arrival_arguments(const struct arrival *arrival);
