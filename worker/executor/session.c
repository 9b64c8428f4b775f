#include "worker/executor/session.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/json/text.h"
#include "common/log/log.h"
#include "common/protocol/cluster.h"
#include "common/protocol/session_key.h"

enum {
    DEFAULT_TTL_MS = 30 * 60 * 1000,
    DUE_AGAIN_MS = 500,
};

static void on_expiry(void *context)
{
    struct session *session = context;
    struct executor *executor = session->executor;

    /* The front end may keep the session, as when a job for it is waiting, so it is asked again. */
    trigger_after(session->expiry, DUE_AGAIN_MS);
    if (session->task)
        return;
    AUTO_FREE char *key = alloc_string(session->key);
    executor->hooks->session_due(executor->context, key, session->epoch);
}

enum refusal session_note_loss(struct session *session, enum sandbox_loss loss)
{
    struct executor *executor = session->executor;
    if (loss != SANDBOX_EVICTED)
        return REFUSAL_SESSION_LOST;
    executor->evicted_epochs[executor->evicted_count++ % EVICTIONS_REMEMBERED] = session->epoch;
    return REFUSAL_SESSION_EVICTED;
}

enum refusal session_end_of_lost(const struct executor *executor, int64_t epoch)
{
    for (size_t i = 0; i < executor->evicted_count && i < EVICTIONS_REMEMBERED; i++)
        if (executor->evicted_epochs[i] == epoch)
            return REFUSAL_SESSION_EVICTED;
    return REFUSAL_SESSION_LOST;
}

static void on_sandbox_lost(void *context, enum sandbox_loss loss, const char *reason)
{
    struct session *session = context;
    if (session->task) {
        session->lose_task(session->task, loss, reason);
        return;
    }
    struct executor *executor = session->executor;
    AUTO_FREE char *key = alloc_string(session->key);
    int64_t epoch = session->epoch;
    log_warning("session %s lost its sandbox: %s", key, reason);
    const enum refusal end = session_note_loss(session, loss);
    session_destroy(session, end);
    executor->hooks->session_lost(executor->context, key, epoch, end);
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
        .limits = *allocation_default_limits(allocation),
        .ttl_ms = DEFAULT_TTL_MS,
        .created_at_ms = clock_wall_ms(),
        .expiry = trigger_new(executor->base, on_expiry, session),
    };
    allocation->account->session_usage = &session->usage;
    allocation_open(allocation, &(struct allocation_use){
                                    .language = language, .lost = on_sandbox_lost, .context = session});
    alloc_require(map_insert(&executor->sessions, &session->entry, session->key, session));
    session_renew(session);
    return session;
}

static void publish_event(const struct session *session, enum refusal end)
{
    if (session->executor->events.sink.only_live)
        return;
    AUTO_JSON json_t *description = session_describe(session, NULL);
    events_publish_session(&session->executor->events, description, end);
}

void session_announce(struct session *session)
{
    if (!TAKE_AND_LEAVE(session->is_announced, true))
        publish_event(session, REFUSAL_NONE);
}

void session_add_usage(struct session *session, struct usage usage)
{
    usage.cpu_user_us = usage.cpu_system_us = 0;
    usage_add(&session->usage, &usage);
}

void session_finish_job(struct session *session, const struct job *job, const struct limits *limits,
                        const struct result *result)
{
    if (result->ran && job->limits.of[LIMIT_DISK_MIB] == LIMIT_UNSET)
        session->keeps_disk = limits->of[LIMIT_DISK_MIB] != session->limits.of[LIMIT_DISK_MIB];
    if (result->compile)
        session_add_usage(session, result->compile->usage);
    if (result->ran)
        session_add_usage(session, result->usage);
    session->described_cpu_us = session_cpu_us(session);
    session_announce(session);
    session_renew(session);
}

void session_destroy(struct session *session, enum refusal end)
{
    map_remove(&session->executor->sessions, &session->entry);
    session->end = end;
    parts_release(&session->parts);
    if (session->is_announced && end != REFUSAL_NONE)
        publish_event(session, end);
    session_unblock(session);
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
        session->lose_task(session->task, SANDBOX_DIED, "the worker gave it up");
    else
        session_destroy(session, end);
}

void session_await_delivery(struct session *session, session_delivery_fn *on_delivery)
{
    session->is_blocked = true;
    session->on_delivery = on_delivery;
}

void session_unblock(struct session *session)
{
    if (TAKE_AND_LEAVE(session->is_blocked, false))
        trigger_soon(session->executor->session_unblocked);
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

json_t *session_describe(const struct session *session, const struct task *asking)
{
    const struct settings *settings = session->executor->settings;
    const struct sandbox_options *options = &session->allocation->options;
    AUTO_FREE char *host_workdir = sandbox_options_host_path(options, options->workdir);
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
    json_object_set(description, "sandbox", options->fields);
    json_object_set_new(description, "limits", limits_to_json(&in_force));
    json_object_set_new(description, "usage", usage_to_json(&session->usage));
    if (session->task && session->task != asking)
        session_description_mark_busy(description, clock_wall_ms());
    return description;
}
