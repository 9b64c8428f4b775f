#include "common/base/alloc.h"
#include "common/log/log.h"
#include "common/protocol/json_text.h"
#include "worker/executor/task.h"

enum {
    THOUSANDTHS = 1000,
};

static struct limits ceilings_of(const struct settings *settings)
{
    return (struct limits){{
        [LIMIT_TIMEOUT_MS] = settings->max_timeout_ms,
        [LIMIT_CPU_MS] = LIMIT_UNSET, /* the other two bound it */
        [LIMIT_MEMORY_MIB] = settings->max_memory_mib,
        [LIMIT_CPUS] = settings->max_cpus * THOUSANDTHS,
        [LIMIT_PIDS] = settings->max_pids,
        [LIMIT_DISK_MIB] = settings->max_disk_mib,
        [LIMIT_OUTPUT_BYTES] = settings->max_output_bytes,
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

int executor_open(struct event_base *base, const struct settings *settings, struct executor **executor,
                  struct error *error)
{
    CLEANUP(executor_close_at) struct executor *made = NEW(struct executor);
    made->base = base;
    made->settings = settings;
    made->ceilings = ceilings_of(settings);
    made->default_limits = limits_default(&made->ceilings);
    if (runtime_open(base, settings, &made->runtime, error) < 0 ||
        languages_load(&made->languages, made->runtime, error) < 0)
        return -error->number;
    warn_of_unenforced(runtime_unenforced(made->runtime));
    *executor = TAKE_PTR(made);
    return 0;
}

void executor_close(struct executor *executor)
{
    if (!executor)
        return;
    executor_drop_all_sessions(executor);
    while (!LIST_EMPTY(&executor->tasks))
        task_destroy(LIST_FIRST(&executor->tasks));
    languages_release(&executor->languages);
    if (executor->runtime)
        runtime_close(executor->runtime);
    free(executor);
}

void executor_set_hooks(struct executor *executor, const struct executor_hooks *hooks, void *context)
{
    executor->hooks = hooks;
    executor->context = context;
}

void executor_drop_session(struct executor *executor, const char *key, int64_t epoch)
{
    struct session *session = map_find(&executor->sessions, key);
    if (session && session->epoch == epoch)
        session_drop(session);
}

void executor_drop_all_sessions(struct executor *executor)
{
    for (struct session *session; (session = map_any(&executor->sessions));)
        session_drop(session);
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

size_t executor_free_slots(const struct executor *executor)
{
    size_t slots = (size_t)executor->settings->slots;
    return executor->slots_used < slots ? slots - executor->slots_used : 0;
}

const struct languages *executor_languages(const struct executor *executor)
{
    return &executor->languages;
}

int executor_check_health(const struct executor *executor, struct error *error)
{
    if (runtime_check_health(executor->runtime, error) < 0)
        return error_wrap(error, "the %s runtime is down", executor->settings->runtime);
    return 0;
}

static json_t *describe_languages(const struct languages *languages)
{
    json_t *list = json_array();
    for (size_t i = 0; i < languages->count; i++)
        if (languages->items[i].available)
            json_array_append_new(list, json_pack("{ss}", "name", languages->items[i].name));
    return list;
}

json_t *executor_describe(const struct executor *executor)
{
    const struct settings *settings = executor->settings;
    struct error error;
    bool healthy = executor_check_health(executor, &error) == 0;
    json_t *runtime = json_pack("{ss sb so?}", "name", settings->runtime, "healthy", healthy, "reason",
                                healthy ? NULL : json_from_bytes(slice_of(error.message)));
    json_t *slots =
        json_pack("{sI sI}", "limit", (json_int_t)settings->slots, "used", (json_int_t)executor->slots_used);
    json_t *sessions = json_pack("{sI sI}", "limit", (json_int_t)settings->max_sessions, "used",
                                 (json_int_t)executor->sessions.count);
    return alloc_checked(json_pack("{ss ss so so so so so}", "id", settings->id, "version", SANDQ_VERSION,
                                   "runtime", runtime, "slots", slots, "sessions", sessions, "languages",
                                   describe_languages(&executor->languages), "unenforced",
                                   limit_names_to_json(runtime_unenforced(executor->runtime))));
}
