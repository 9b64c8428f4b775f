/* The executor's state, for its own files and the operations. */
#pragma once

#include "common/base/map.h"
#include "worker/executor/events.h"
#include "worker/executor/executor.h"
#include "worker/executor/gpus.h"
#include "worker/executor/policy.h"
#include "worker/services/network/network.h"
#include "worker/services/packages/packages.h"

#include <sys/queue.h>

struct executor {
    struct event_base *base;
    const struct settings *settings;
    struct services services;
    step_fn *const *const *handlers; /* by enum op_id */
    struct profiles *profiles;
    struct policy policy;
    struct gpus gpus;
    struct events events;
    struct trigger *room_freed;
    struct limits ceilings;
    struct limits default_limits;

    struct map sessions;
    TAILQ_HEAD(, scheduled_task) tasks; /* oldest first */
    size_t slots_used;

    const struct executor_hooks *hooks;
    void *context;
};
