/* The executor's state, which its own files and the operations read. Front ends use executor.h. */
#pragma once

#include "common/base/map.h"
#include "worker/executor/events.h"
#include "worker/executor/gpus.h"
#include "worker/executor/hooks.h"
#include "worker/executor/policy.h"
#include "worker/executor/step_stack.h"
#include "worker/services/languages/languages.h"
#include "worker/services/network/network.h"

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
    struct trigger *room_freed, *session_unblocked; /* each wakes the tasks that wait for it */
    struct limits ceilings;
    struct limits default_limits;
    struct map sessions;
    TAILQ_HEAD(, scheduled_task) tasks; /* oldest first */
    size_t slots_used;
    const struct executor_hooks *hooks;
    void *context;
};
