#include "worker/executor/executor.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/log/log.h"
#include "common/loop/descriptors.h"
#include "worker/executor/task.h"
#include "worker/services/blobs/blobs.h"

enum {
    THOUSANDTHS = 1000,
    DESCRIPTORS_FOR_A_JOB = 16,
    NOTABLE_CPU_US = 10000, /* so that a server that only idles is not described again and again */
};

static struct limits ceilings_of(const struct settings *settings)
{
    return (struct limits){{
        [LIMIT_TIMEOUT_MS] = settings->max_timeout_ms,
        [LIMIT_CPU_MS] = LIMIT_UNSET, /* the time limit and the CPUs bound it */
        [LIMIT_MEMORY_MIB] = settings->max_memory_mib,
        [LIMIT_CPUS] = settings->max_cpus * THOUSANDTHS,
        [LIMIT_PIDS] = settings->max_pids,
        [LIMIT_DISK_MIB] = settings->max_disk_mib,
        [LIMIT_OUTPUT_BYTES] = settings->max_output_bytes,
        [LIMIT_COMPILE_TIMEOUT_MS] = settings->max_timeout_ms,
        [LIMIT_COMPILE_MEMORY_MIB] = settings->max_memory_mib,
    }};
}

static void warn_of_unenforced(unsigned limits)
{
    AUTO_BUFFER struct buffer names = {0};
    for (int i = 0; i < LIMIT_COUNT; i++)
        if (limits & LIMIT_BIT(i))
            buffer_printf(&names, "%s%s", names.size > 0 ? ", " : "", limit_name(i));
    if (names.size > 0)
        log_warning(
            "code is isolated, but these limits are not enforced: %s (`sandq-worker doctor` says why)",
            names.data);
}

static void on_room_changed(void *context)
{
    struct executor *executor = context;
    tasks_wake(executor, executor->room_changed);
    if (executor->hooks->room_changed)
        executor->hooks->room_changed(executor->context);
}

static void on_shortage_changed(void *context)
{
    struct executor *executor = context;
    trigger_soon(executor->room_changed);
}

static void on_session_unblocked(void *context)
{
    struct executor *executor = context;
    tasks_wake(executor, executor->session_unblocked);
}

int executor_open(struct event_base *base, const struct settings *settings, const struct services *services,
                  step_fn *const *const handlers[OP_COUNT], struct executor **executor, struct error *error)
{
    CLEANUP(executor_close_at) struct executor *made = NEW(struct executor);
    made->base = base;
    made->settings = settings;
    made->services = *services;
    made->handlers = handlers;
    made->ceilings = ceilings_of(settings);
    made->default_limits = limits_default(&made->ceilings);
    made->gpus.names = &settings->gpu;
    made->events = (struct events){base, settings, .spool_budget = &services->blobs->spool_budget};
    made->room_changed = trigger_new(base, on_room_changed, made);
    made->memory = memory_watch_new(services->runtime, on_shortage_changed, made);
    made->session_unblocked = trigger_new(base, on_session_unblocked, made);
    TAILQ_INIT(&made->tasks);
    if (settings->gpu.count > MAX_GPUS)
        return error_set(error, E2BIG, "--gpu: a worker leases at most %d", MAX_GPUS);
    if (policy_open(&made->policy, settings, error) < 0 || allocation_open_profiles(made, error) < 0)
        return -error->number;
    warn_of_unenforced(runtime_unenforced(services->runtime));
    *executor = TAKE_PTR(made);
    return 0;
}

void executor_close(struct executor *executor)
{
    if (!executor)
        return;
    executor_drop_all_sessions(executor);
    for (struct task *task; (task = tasks_next(executor, NULL));)
        task_destroy(task);
    profiles_close(executor->profiles);
    policy_release(&executor->policy);
    memory_watch_destroy(executor->memory);
    trigger_destroy(executor->room_changed);
    trigger_destroy(executor->session_unblocked);
    free(executor);
}

void executor_set_hooks(struct executor *executor, const struct executor_hooks *hooks, void *context)
{
    executor->hooks = hooks;
    executor->context = context;
}

void executor_set_event_sink(struct executor *executor, const struct event_sink *sink, void *context)
{
    executor->events.sink = sink ? *sink : (struct event_sink){0};
    executor->events.context = context;
}

void executor_set_cpu_sink(struct executor *executor, cpu_sink_fn *sink, void *context)
{
    executor->cpu_sink = sink;
    executor->cpu_context = context;
}

struct task *executor_start(struct executor *executor, struct job *job, const struct assignment *assignment)
{
    return task_start(executor, job, assignment);
}

void executor_cancel(struct task *task)
{
    task_cancel(task);
}

void executor_report_delivery(struct executor *executor, const char *key, int64_t epoch, bool delivered)
{
    struct session *session = map_find(&executor->sessions, key);
    if (session && session->epoch == epoch && session->on_delivery)
        TAKE_AND_LEAVE(session->on_delivery, NULL)(session, delivered);
}

static void note_if_blocked(void *session, void *any)
{
    *(bool *)any |= ((const struct session *)session)->is_blocked;
}

bool executor_awaits_delivery(const struct executor *executor)
{
    bool any = false;
    map_each(&executor->sessions, note_if_blocked, &any);
    return any;
}

void executor_drop_session(struct executor *executor, const char *key, int64_t epoch, enum refusal end)
{
    struct session *session = map_find(&executor->sessions, key);
    if (session && session->epoch == epoch)
        session_drop(session, end);
}

void executor_drop_all_sessions(struct executor *executor)
{
    for (struct session *session; (session = map_any(&executor->sessions));)
        session_drop(session, REFUSAL_NONE);
}

struct session_walk {
    executor_session_fn *visit;
    void *context;
};

static void visit_session(void *object, void *context)
{
    const struct session *session = object;
    const struct session_walk *walk = context;
    AUTO_JSON json_t *description = session_describe(session, NULL);
    walk->visit(walk->context, session->key, session->epoch, description);
}

void executor_each_session(const struct executor *executor, executor_session_fn *visit, void *context)
{
    map_each(&executor->sessions, visit_session, &(struct session_walk){visit, context});
}

void executor_protect_server(struct executor *executor, const char *host, uint16_t port)
{
    resolver_protect(network_resolver(executor->services.network), host, port);
}

void executor_measure_cpu(struct executor *executor)
{
    sandboxes_measure_cpu(executor->services.runtime);
}

static void visit_if_busy(void *object, void *context)
{
    struct session *session = object;
    if (!session->is_announced || session_cpu_us(session) - session->described_cpu_us < NOTABLE_CPU_US)
        return;
    session->described_cpu_us = session_cpu_us(session);
    visit_session(session, context);
}

void executor_each_busy_session(struct executor *executor, executor_session_fn *visit, void *context)
{
    map_each(&executor->sessions, visit_if_busy, &(struct session_walk){visit, context});
}

/* The sessions that already wait here get the memory first. */
bool executor_is_short_of_memory(const struct executor *executor)
{
    return memory_watch_is_short(executor->memory) || executor->awaiting_memory > 0;
}

bool executor_task_awaits_memory(const struct task *task)
{
    return task_awaits_memory(task);
}

int64_t executor_memory_bound(const struct executor *executor)
{
    return memory_watch_bound(executor->memory);
}

struct memory_figures executor_measure_memory(const struct executor *executor)
{
    return memory_watch_figures(executor->memory);
}

/* Once a shortage is over, the sessions that waited it out get the next slots. */
size_t executor_free_slots(const struct executor *executor)
{
    const size_t slots = (size_t)executor->settings->slots;
    const size_t taken =
        executor->slots_used + (memory_watch_is_short(executor->memory) ? 0 : executor->awaiting_memory);
    return taken < slots ? slots - taken : 0;
}

bool executor_probe_languages(struct executor *executor)
{
    return languages_probe(executor->services.languages);
}

int executor_check_descriptors(struct error *error)
{
    if (descriptors_check_free(DESCRIPTORS_FOR_A_JOB, error) < 0)
        return error_wrap(error, "the worker has no room for a job");
    return 0;
}

int executor_check_health(const struct executor *executor, struct error *error)
{
    if (runtime_check_health(executor->services.runtime, error) < 0)
        return error_wrap(error, "the %s runtime is down", executor->settings->runtime);
    return 0;
}
