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

enum {
    EVICTIONS_REMEMBERED = 256,
};

struct executor {
    struct event_base *base;
    const struct settings *settings;
    struct services services;
    step_fn *const *const *handlers; /* by enum op_id */
    struct profiles *profiles;
    struct policy policy;
    struct gpus gpus;
    struct events events;
    struct trigger *room_changed, *session_unblocked; /* each wakes the tasks that wait for it */
    struct limits ceilings;
    struct limits default_limits;
    struct map sessions;
    TAILQ_HEAD(, scheduled_task) tasks; /* oldest first */
    size_t slots_used;

    struct memory_watch *memory;
    size_t awaiting_memory; /* how many tasks wait to make their session */
    /* The latest evicted sessions, for the jobs that were already on their way to one. */
    int64_t evicted_epochs[EVICTIONS_REMEMBERED];
    size_t evicted_count;

    cpu_sink_fn *cpu_sink; /* or NULL */
    void *cpu_context;
    const struct executor_hooks *hooks;
    void *context;
};
