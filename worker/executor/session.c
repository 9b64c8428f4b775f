#include "worker/executor/session.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/json/text.h"
#include "common/log/log.h"
#include "common/protocol/cluster.h"
#include "common/protocol/session_key.h"
#include "worker/executor/task.h"

enum {
    DEFAULT_TTL_MS = 30 * 60 * 1000,
    DUE_AGAIN_MS = 500,
};

static void on_expiry(void *context)
{
    struct session *session = context;
    struct executor *executor = session->executor;

    /* Not every job renews, and the front end may know of one that is waiting: so look again. */
    trigger_after(session->expiry, DUE_AGAIN_MS);
    if (session->task)
        return;
    AUTO_FREE char *key = alloc_string(session->key);
    executor->hooks->session_due(executor->context, key, session->epoch);
}

static void on_sandbox_lost(void *context, enum sandbox_loss loss, const char *reason)
{
    struct session *session = context;
    if (session->task) {
        task_lose_sandbox(session->task, loss, reason);
        return;
    }
    struct executor *executor = session->executor;
    AUTO_FREE char *key = alloc_string(session->key);
    int64_t epoch = session->epoch;
    log_warning("session %s lost its sandbox: %s", key, reason);
    session_destroy(session, REFUSAL_SESSION_LOST);
    executor->hooks->session_lost(executor->context, key, epoch);
}

struct session *session_new(struct allocation *allocation, const struct job *job,
                            const struct language *language, int64_t epoch)
{
    struct executor *executor = allocation->executor;
    char key[SESSION_KEY_SIZE];
    session_key_of(job, key);
    struct session *session = NEW(struct session);
    *session = (struct session){
        .executor = executor,
        .key = alloc_string(key),
        .epoch = epoch,
        .name = json_from_bytes(job->session),
        .tenant = json_from_bytes(job_tenant(job)),
        .allocation = allocation,
        .language = language,
        .limits = *allocation_usual_limits(allocation),
        .ttl_ms = DEFAULT_TTL_MS,
        .created_at_ms = clock_wall_ms(),
        .expiry = trigger_new(executor->base, on_expiry, session),
    };
    allocation_open(allocation, &(struct allocation_use){
                                    .language = language, .lost = on_sandbox_lost, .context = session});
    alloc_require(map_insert(&executor->sessions, &session->entry, session->key, session));
    session_renew(session);
    return session;
}

void session_destroy(struct session *session, enum refusal end)
{
    map_remove(&session->executor->sessions, &session->entry);
    session->end = end;
    parts_release(&session->parts);
    events_session_ended(session, end);
    session_settled(session);
    trigger_destroy(session->expiry);
    allocation_destroy(session->allocation);
    json_decref(session->name);
    json_decref(session->tenant);
    free(session->key);
    free(session);
}

void session_drop(struct session *session, enum refusal end)
{
    session->is_announced &= end != REFUSAL_NONE;
    if (session->task)
        task_lose_sandbox(session->task, SANDBOX_DIED, "the worker gave it up");
    else
        session_destroy(session, end);
}

void session_await_delivery(struct session *session, session_delivery_fn *on_delivery)
{
    session->is_unsettled = true;
    session->on_delivery = on_delivery;
}

void session_settled(struct session *session)
{
    if (TAKE_AND_LEAVE(session->is_unsettled, false))
        tasks_wake(session->executor, WAKE_ON_SETTLED_SESSION);
}

void session_read_ttl(struct session *session, const struct job *job)
{
    const json_t *ttl = job_field(job, "ttl_ms");
    if (ttl)
        session->ttl_ms = json_int64(ttl, TTL_NEVER);
}

void session_renew(struct session *session)
{
    session->renewed_at_ms = clock_wall_ms();
    if (session->ttl_ms == TTL_NEVER)
        trigger_cancel(session->expiry);
    else
        trigger_after(session->expiry, session->ttl_ms);
}

static json_t *timestamp_to_json(int64_t wall_ms)
{
    char text[TIMESTAMP_SIZE];
    timestamp_format(wall_ms, text);
    return json_string(text);
}

json_t *session_describe(const struct session *session, const struct task *asking)
{
    const struct settings *settings = session->executor->settings;
    const struct environment *environment = &session->allocation->environment;
    AUTO_FREE char *host_workdir = environment_host_workdir(environment, &session->executor->policy);
    struct limits in_force = session->limits;
    if (session->keeps_disk)
        in_force.of[LIMIT_DISK_MIB] = session->allocation->limits.of[LIMIT_DISK_MIB];
    bool expires = session->ttl_ms != TTL_NEVER;
    json_t *description = alloc_checked(json_object());
    json_object_set(description, "session", session->name);
    json_object_set(description, "tenant", session->tenant);
    json_object_set_new(description, "state", json_string("idle"));
    json_object_set_new(description, "worker", json_string(settings->id));
    json_object_set_new(description, "container", json_string(sandbox_name(session->allocation->sandbox)));
    json_object_set_new(description, "host_workdir",
                        host_workdir ? json_from_bytes(slice_of(host_workdir)) : json_null());
    json_object_set_new(description, "epoch", json_integer(session->epoch));
    json_object_set_new(description, "language",
                        json_string(session->language ? session->language->name : DEFAULT_LANGUAGE));
    json_object_set_new(description, "created_at", timestamp_to_json(session->created_at_ms));
    json_object_set_new(description, "ttl_ms",
                        expires ? json_integer(session->ttl_ms) : json_string("never"));
    json_object_set_new(description, "expires_at",
                        expires ? timestamp_to_json(session->renewed_at_ms + session->ttl_ms) : json_null());
    json_object_set(description, "sandbox", environment->fields);
    json_object_set_new(description, "limits", limits_to_json(&in_force));
    json_object_set_new(description, "usage", usage_to_json(&session->usage));
    if (session->task && session->task != asking)
        session_description_mark_busy(description, clock_wall_ms());
    return description;
}
