/* The executor's state, for its own files and the operations. */
#pragma once

#include "common/base/map.h"
#include "worker/executor/executor.h"

#include <sys/queue.h>

struct executor {
    struct event_base *base;
    const struct settings *settings;
    struct runtime *runtime;
    struct languages languages;
    struct limits ceilings;
    struct limits default_limits;

    struct map sessions;
    LIST_HEAD(, task) tasks;
    size_t slots_used;

    const struct executor_hooks *hooks;
    void *context;
};
