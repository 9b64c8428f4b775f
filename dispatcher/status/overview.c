#include "dispatcher/status/overview.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/metrics/activity.h"
#include "common/metrics/exposition.h"
#include "common/redis/calls.h"

#include <sys/param.h>

static json_int_t integer_of(const json_t *object, const char *name)
{
    return json_int64(json_member(object, name), 0);
}

static json_t *waiting(json_int_t kafka, json_int_t redis, json_int_t age_ms)
{
    return alloc_checked(json_pack("{sI sI sI}", "kafka", kafka, "redis", redis, "age_ms", age_ms));
}

static json_t *backlog_of(const json_t *measured)
{
    struct topic_names names;
    topic_names_init(&names, "");
    json_t *topics = json_object();
    json_int_t kafka = 0, redis = 0, age_ms = 0;
    for (int i = 0; i < JOB_TOPIC_COUNT; i++) {
        const char *name = names.of[i] + strlen(".");
        const json_t *topic = json_member(measured, name);
        json_object_set_new(
            topics, name,
            waiting(integer_of(topic, "kafka"), integer_of(topic, "redis"), integer_of(topic, "age_ms")));
        kafka += integer_of(topic, "kafka");
        redis += integer_of(topic, "redis");
        age_ms = MAX(age_ms, integer_of(topic, "age_ms"));
    }
    json_t *backlog = waiting(kafka, redis, age_ms);
    json_object_set_new(backlog, "topics", topics);
    return backlog;
}

/* `counts` is NULL for a step in which nobody reported. */
static json_t *point_of(int64_t step, const json_t *counts)
{
    struct activity activity = {0};
    activity_add_json(&activity, counts);
    json_t *point = activity_summary(&activity, HISTORY_STEP_MS / 1e3);
    json_t *backlog = json_member(counts, "backlog");
    json_object_set_new(point, "at_ms", json_integer((step + 1) * HISTORY_STEP_MS));
    json_object_set(point, "backlog", backlog ? backlog : json_null());
    return point;
}

/* The current step is left out, since it is still filling. */
static void add_history(json_t *overview, const json_t *stored, int64_t current, int steps)
{
    json_t *points = json_array();
    struct activity minute = {0};
    size_t next = 0;
    for (int64_t step = current - steps; step < current; step++) {
        const json_t *counts = json_array_get(stored, next);
        if (integer_of(counts, "step") == step)
            next++;
        else
            counts = NULL;
        if (next > 0)
            json_array_append_new(points, point_of(step, counts));
        if (step >= current - STEPS_A_MINUTE)
            activity_add_json(&minute, counts);
    }
    json_object_set_new(overview, "last_minute", activity_summary(&minute, 60));
    json_object_set_new(overview, "history", points);
}

json_t *overview_of(const json_t *observation, int steps)
{
    json_int_t now_ms = integer_of(observation, "now_ms");
    json_t *overview = alloc_checked(json_pack("{sI sI so}", "now_ms", now_ms, "dispatchers",
                                               integer_of(observation, "dispatchers"), "backlog",
                                               backlog_of(json_member(observation, "topics"))));
    if (steps == 0)
        return overview;
    add_history(overview, json_member(observation, "history"), now_ms / HISTORY_STEP_MS, steps);
    json_t *failures = json_array(), *stored = json_member(observation, "failures");
    for (size_t i = json_array_size(stored); i-- > 0;)
        json_array_append(failures, json_array_get(stored, i));
    json_object_set_new(overview, "failures", failures);
    return overview;
}

void overview_keep_failures_of(json_t *overview, struct slice tenant, size_t most)
{
    char label[SAMPLE_LABEL_SIZE];
    sample_copy_text(label, sizeof label, tenant);
    json_t *failures = json_member(overview, "failures");
    for (size_t i = 0; i < json_array_size(failures);) {
        if (i < most && slice_is(json_slice(json_member(json_array_get(failures, i), "tenant")), label))
            i++;
        else
            json_array_remove(failures, i);
    }
}

json_t *overview_sessions(const json_t *listed)
{
    static const char *const shown[] = {"session",  "tenant",     "state",      "worker",
                                        "language", "created_at", "expires_at", "usage"};
    json_t *sessions = alloc_checked(json_array());
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const json_t *description = json_array_get(json_array_get(listed, i), 1);
        json_t *session = json_object();
        for (size_t j = 0; j < LENGTH_OF(shown); j++)
            json_object_set(session, shown[j], json_object_get(description, shown[j]));
        json_array_append_new(sessions, session);
    }
    return sessions;
}

static void expose_backlog(json_t *topics, struct buffer *text)
{
    const char *name;
    json_t *topic;
    expose_heading(text, "backlog_jobs", "gauge", "The cluster's jobs that have not started.");
    json_object_foreach (topics, name, topic)
        for (const char *const *place = (const char *const[]){"kafka", "redis", NULL}; *place; place++)
            expose_value(text, "backlog_jobs", LABELS("topic", name, "place", *place),
                         (double)integer_of(topic, *place));
    expose_heading(text, "backlog_age_seconds", "gauge", "How long the oldest of them has waited.");
    json_object_foreach (topics, name, topic)
        expose_value(text, "backlog_age_seconds", LABELS("topic", name),
                     (double)integer_of(topic, "age_ms") / 1e3);
}

/* True counts as 1. */
static double sum_over(const json_t *workers, const char *group, const char *name)
{
    double sum = 0;
    for (size_t i = 0; i < json_array_size(workers); i++) {
        const json_t *value = json_member(json_member(json_array_get(workers, i), group), name);
        sum += json_is_true(value) ? 1 : json_number_value(value);
    }
    return sum;
}

void overview_expose(const json_t *overview, const json_t *workers, struct buffer *text)
{
    const json_t *backlog = json_member(overview, "backlog");
    double running = sum_over(workers, "slots", "used");
    expose_backlog(json_member(backlog, "topics"), text);
    expose_single(text, "demand_slots", "The cluster's running and waiting jobs. Scale workers on this.",
                  running + (double)(integer_of(backlog, "kafka") + integer_of(backlog, "redis")));
    expose_single(text, "cluster_dispatchers", "Dispatchers with a lease.",
                  (double)integer_of(overview, "dispatchers"));
    expose_single(text, "cluster_workers", "Workers with a lease.", (double)json_array_size(workers));
    expose_single(text, "cluster_workers_healthy", "Those whose runtime is healthy.",
                  sum_over(workers, "runtime", "healthy"));
    expose_single(text, "cluster_slots", "All workers' slots.", sum_over(workers, "slots", "limit"));
    expose_single(text, "cluster_slots_used", "Those that have a job.", running);
    expose_single(text, "cluster_sessions", "All workers' sessions.", sum_over(workers, "sessions", "used"));
    expose_single(text, "cluster_sessions_limit", "How many they may have.",
                  sum_over(workers, "sessions", "limit"));
}
