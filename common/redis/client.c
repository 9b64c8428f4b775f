/*
 *   connected -> join.lua -> joined -> any fault -> disconnected -> connected -> ...
 *
 * A broken connection, a script's error and a failed fence all lead to reconnecting and joining again.
 * join.lua then says what was lost, if anything, and undoes claims whose replies never arrived.
 */
#include "common/redis/client.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/base/digest.h"
#include "common/json/text.h"
#include "common/log/log.h"
#include "common/protocol/quotas.h"
#include "common/redis/connection.h"

#include <sys/param.h>

enum {
    HEARTBEATS_PER_LEASE = 4,
    LONGEST_HEARTBEAT_MS = 1000, /* reclaim.lua takes a longer silence of all members for an outage */
    WRONG_CLOCK_MS = 60000,      /* far longer than a reply takes to arrive */
    MAX_STEPS = 64,
    MAX_STEP_BYTES = 1 << 20, /* Redis does nothing else while it runs a call */
};

/* The steps of one call of job_steps.lua. */
struct step_batch {
    struct resp_array args;
    size_t count;
    struct reply_handler handlers[MAX_STEPS];
};

struct redis_client {
    const struct settings *settings;
    enum program program;
    const struct redis_hooks *hooks;
    void *context;

    struct redis_address address;
    struct string_list channels;
    struct redis_connection *connection;
    struct redis_server server;
    struct trigger *heartbeat, *steps_due;
    struct step_batch *steps; /* not yet sent */
    bool holds_steps;
    struct buffer offers; /* as Redis has them */

    /* Every script gets the prefix and these three, for its fence. */
    char generation[TOKEN_TEXT_SIZE];
    char token[TOKEN_TEXT_SIZE];
    int64_t connection_number;

    char seen_run_id[RUN_ID_SIZE];
    int64_t seen_revision;
    int64_t renewed_at_ms, drain_until_ms; /* by Redis's clock */
    int64_t reclaiming_at_ms;              /* of the last renewal outside a time of grace or recovery */
    int64_t clock_error_ms;
    bool is_member; /* of `generation`, as far as this process knows */
    bool ever_joined, joining, joined, awaits_rejoin, leaving;
    bool found_earlier_format, awaits_migration; /* on this connection, and on the last one */

    struct error failure;
    double full_until_ms, next_warning_ms;
    double awaits_witness_until_ms; /* 0 unless the last attempt to join was told to wait */
};

struct script_call {
    struct redis_client *redis;
    enum script script;
    struct reply_handler handler;
};

/* Running scripts. */

static void send_fenced(struct redis_client *redis, enum script script, const struct resp_arg *args,
                        redis_reply_fn *on_reply, void *context)
{
    AUTO_RESP struct resp_array all = {0};
    resp_add(&all, ARGS(ARG_TEXT(redis->address.prefix), ARG_TEXT(redis->generation), ARG_TEXT(redis->token),
                        ARG_NUMBER(redis->connection_number)));
    resp_add(&all, args);
    redis_connection_call(redis->connection, script, &all, on_reply, context);
}

/* A full Redis refuses a script before the script has done anything, so the member need not join again. */
static void handle_failure(struct redis_client *redis, enum script script, const redisReply *reply)
{
    if (reply->type != REDIS_REPLY_ERROR) {
        redis_connection_reset(redis->connection, "it no longer has this process's lease");
    } else if (strstr(reply->str, "OOM command not allowed")) {
        redis->full_until_ms = clock_monotonic_ms() + LONGEST_HEARTBEAT_MS;
        error_set(&redis->failure, ENOSPC, "Redis at %s is full, so new jobs wait in Kafka",
                  redis_connection_label(redis->connection));
        log_warning_throttled(&redis->next_warning_ms, "%s; retrying", redis->failure.message);
    } else {
        AUTO_FREE char *reason = alloc_printf("%s.lua failed: %s", script_name(script), reply->str);
        redis_connection_reset(redis->connection, reason);
    }
}

static void on_script_reply(void *context, const redisReply *reply)
{
    AUTO_FREE struct script_call *call = context;
    struct redis_client *redis = call->redis;
    bool succeeded = strcmp(reply_text(reply, 0), "ok") == 0;
    if (succeeded)
        redis->seen_revision = MAX(redis->seen_revision, reply_number(reply, 1));
    else if (reply)
        handle_failure(redis, call->script, reply);
    if (call->handler.decode)
        call->handler.decode(&call->handler, succeeded ? reply_at(reply, 2) : NULL);
}

static void call_script(struct redis_client *redis, enum script script, const struct resp_arg *args,
                        struct reply_handler handler)
{
    struct script_call *call = NEW(struct script_call);
    *call = (struct script_call){redis, script, handler};
    send_fenced(redis, script, args, on_script_reply, call);
}

static void decode_steps(const struct reply_handler *handler, const redisReply *result)
{
    AUTO_FREE struct step_batch *steps = handler->context;
    resp_release(&steps->args);
    for (size_t i = 0; i < steps->count; i++)
        steps->handlers[i].decode(&steps->handlers[i], reply_at(result, i));
}

/* A connection that broke after the first step is closed only after this, so no step reaches the next one. */
static void send_steps(void *context)
{
    struct redis_client *redis = context;
    struct step_batch *steps = TAKE_PTR(redis->steps);
    struct reply_handler handler = HANDLER(decode_steps, NULL, steps);
    if (steps && redis->connection && redis_connection_is_up(redis->connection))
        call_script(redis, SCRIPT_job_steps, ARGS(ARG_ALL(&steps->args)), handler);
    else if (steps)
        decode_steps(&handler, NULL);
}

void redis_call(struct redis_client *redis, enum script script, const struct resp_arg *args,
                struct reply_handler handler)
{
    bool is_periodic = script == SCRIPT_heartbeat || script == SCRIPT_report_activity;
    if (!redis->holds_steps || !is_periodic)
        send_steps(redis);
    call_script(redis, script, args, handler);
}

void redis_call_step(struct redis_client *redis, const struct resp_arg *args, struct reply_handler handler)
{
    if (!redis->steps)
        redis->steps = NEW(struct step_batch);
    if (!redis->holds_steps)
        trigger_soon(redis->steps_due);
    struct step_batch *steps = redis->steps;
    resp_add(&steps->args, args);
    steps->handlers[steps->count++] = handler;
    if (steps->count == MAX_STEPS || steps->args.bytes.size >= MAX_STEP_BYTES)
        send_steps(redis);
}

void redis_hold_steps(struct redis_client *redis, bool holds)
{
    redis->holds_steps = holds;
    if (!holds && redis->steps)
        trigger_soon(redis->steps_due);
}

/* Heartbeats. */

static void log_draining(int64_t deadline_ms)
{
    log_info("draining: taking nothing new, and waiting up to %lld ms for its sessions to end",
             (long long)MAX(deadline_ms, 0));
}

static void note_draining(struct redis_client *redis, int64_t until_ms, int64_t sessions)
{
    if (TAKE_AND_LEAVE(redis->drain_until_ms, until_ms) != until_ms)
        log_draining(until_ms - redis->renewed_at_ms);
    if (sessions == 0 || redis->renewed_at_ms >= until_ms)
        redis->hooks->drained(redis->context);
}

static void decode_heartbeat(const struct reply_handler *handler, const redisReply *result)
{
    struct redis_client *redis = handler->context;
    if (!result)
        return;
    redis->renewed_at_ms = reply_number(result, 0);
    int64_t error_ms = clock_wall_ms() - redis->renewed_at_ms;
    redis->clock_error_ms = error_ms > WRONG_CLOCK_MS ? error_ms : 0;
    if (reply_number(result, 1))
        redis->reclaiming_at_ms = redis->renewed_at_ms;
    if (reply_count(result) > 2)
        note_draining(redis, reply_number(result, 2), reply_number(result, 3));
}

void redis_send_heartbeat(struct redis_client *redis)
{
    if (!redis_is_joined(redis))
        return;
    struct heartbeat heartbeat = {0};
    redis->hooks->fill_heartbeat(redis->context, &heartbeat);
    alloc_require(!heartbeat.offers.failed);
    AUTO_JSON json_t *description = heartbeat.description;
    bool are_known = slice_equal(buffer_slice(&heartbeat.offers), buffer_slice(&redis->offers));
    buffer_release(&redis->offers);
    redis->offers = heartbeat.offers;
    redis_call(redis, SCRIPT_heartbeat,
               ARGS(ARG_NUMBER(heartbeat.accepting), ARG_JSON(description),
                    ARG_TEXT(are_known ? NULL : redis->offers.data), ARG_NUMBER(redis->drain_until_ms),
                    ARG_NUMBER(heartbeat.short_of_memory)),
               HANDLER(decode_heartbeat, NULL, redis));
}

/* While Redis is away no session is placed, so the worker can tell by itself that it is drained. */
static bool is_drained_without_redis(const struct redis_client *redis)
{
    if (!redis_is_draining(redis) || redis_is_joined_or_joining(redis))
        return false;
    struct held_work held = {0};
    redis->hooks->list_held_work(redis->context, &held);
    const bool has_sessions = held.sessions.count > 0;
    resp_release(&held.jobs);
    resp_release(&held.sessions);
    return !has_sessions || redis_now_ms(redis) >= redis->drain_until_ms;
}

static void on_heartbeat_due(void *context)
{
    struct redis_client *redis = context;
    if (is_drained_without_redis(redis))
        redis->hooks->drained(redis->context);
    redis_send_heartbeat(redis);
}

/* The heartbeat tells Redis. The last renewal stands in for this machine's clock if that is behind. */
void redis_drain(struct redis_client *redis, int64_t deadline_ms)
{
    if (redis_is_draining(redis))
        return;
    redis->drain_until_ms = MAX(redis_now_ms(redis), redis->renewed_at_ms) + deadline_ms;
    log_draining(deadline_ms);
    on_heartbeat_due(redis);
}

/* Joining and leaving. */

void held_work_add_job(struct held_work *work, int64_t number)
{
    resp_add(&work->jobs, ARGS(ARG_NUMBER(number)));
}

void held_work_add_session(struct held_work *work, const char *key, int64_t epoch, const json_t *description)
{
    resp_add(&work->sessions, ARGS(ARG_TEXT(key), ARG_NUMBER(epoch), ARG_JSON(description)));
}

static void become_member(struct redis_client *redis, int64_t revision, const redisReply *result)
{
    snprintf(redis->generation, sizeof redis->generation, "%s", reply_text(result, 0));
    memcpy(redis->seen_run_id, redis->server.run_id, sizeof redis->seen_run_id);
    redis->seen_revision = revision;
    redis->is_member = redis->ever_joined = redis->joined = true;
    redis->next_warning_ms = 0;
    buffer_release(&redis->offers);
    redis->awaits_witness_until_ms = 0;
    log_info("connected to Redis at %s", redis_connection_label(redis->connection));
    if (!redis->server.run_id[0])
        log_warning(
            "Redis gives no run_id in INFO, so a restart or failover that loses data may go unnoticed");

    const redisReply *refused = reply_at(result, 1), *session;
    for (size_t i = 0; (session = reply_at(refused, i)); i++)
        redis->hooks->session_refused(redis->context, reply_text(session, 0), reply_number(session, 1));
    redis_send_heartbeat(redis);
    redis->hooks->joined(redis->context);
}

static void report_loss(struct redis_client *redis, enum redis_loss loss)
{
    error_set(&redis->failure, EAGAIN,
              loss == REDIS_DATA_LOST
                  ? "Redis at %s has lost data; recovering from Kafka"
                  : "this process was silent for longer than its lease in Redis at %s, and "
                    "its work was reclaimed",
              redis_connection_label(redis->connection));
    log_warning("%s", redis->failure.message);
    redis->is_member = false;
    redis->awaits_rejoin = true;
    redis->hooks->lost(redis->context, loss);
}

static void on_join_reply(void *context, const redisReply *reply)
{
    struct redis_client *redis = context;
    redis->joining = false;
    const redisReply *result = reply_at(reply, 2);
    const char *status = reply_text(reply, 0);
    redis->awaits_migration = redis->found_earlier_format = strcmp(status, "earlier_format") == 0;
    if (strcmp(status, "ok") == 0) {
        become_member(redis, reply_number(reply, 1), result);
    } else if (strcmp(status, "new_generation") == 0) {
        snprintf(redis->generation, sizeof redis->generation, "%s", reply_text(result, 0));
        redis->seen_revision = 0;
        report_loss(redis, REDIS_DATA_LOST);
    } else if (strcmp(status, "reclaimed") == 0) {
        report_loss(redis, REDIS_LEASE_LOST);
    } else if (strcmp(status, "no_witness") == 0) {
        if (redis->awaits_witness_until_ms == 0)
            redis->awaits_witness_until_ms = clock_monotonic_ms() + (double)redis->settings->lease_ms;
        redis_connection_reset(redis->connection,
                               "it has taken over, and no daemon has yet confirmed that it has all the data");
    } else if (redis->awaits_migration) {
        redis_connection_reset(redis->connection,
                               "a dispatcher of an earlier release still uses it, and must stop first");
    } else if (strcmp(status, "unknown_format") == 0) {
        error_set(&redis->failure, EPROTO,
                  "Redis at %s holds namespace %s in format %s, which this release cannot read",
                  redis->address.label, redis->settings->namespace, reply_text(result, 0));
        redis->hooks->unusable(redis->context, &redis->failure);
    } else if (reply) {
        redis_connection_reset(redis->connection, reply->type == REDIS_REPLY_ERROR ? reply->str : status);
    }
}

/* A server that has taken over from another usually has all the data, which an earlier member can confirm. */
static bool may_await_witness(const struct redis_client *redis)
{
    return (redis->server.promotion[0] || redis->address.topology == REDIS_CLUSTER) &&
           (redis->awaits_witness_until_ms == 0 || clock_monotonic_ms() < redis->awaits_witness_until_ms);
}

static void join(struct redis_client *redis)
{
    if (redis->awaits_rejoin || redis->leaving || !redis_connection_is_up(redis->connection))
        return;
    char spare_generation[TOKEN_TEXT_SIZE];
    struct error error;
    if (token_generate(spare_generation, &error) < 0) {
        redis_connection_reset(redis->connection, error.message);
        return;
    }
    const struct settings *settings = redis->settings;
    bool is_worker = redis->program == PROGRAM_WORKER;
    AUTO_BUFFER struct buffer quotas = {0};
    alloc_require(quotas_append(settings, &quotas, &error) == 0);
    struct held_work held = {0};
    redis->hooks->list_held_work(redis->context, &held);

    redis->connection_number++;
    redis->joining = true;
    send_fenced(redis, SCRIPT_join,
                ARGS(ARG_TEXT(redis->server.run_id), ARG_TEXT(redis->server.promotion),
                     ARG_NUMBER(redis->server.keeps_log), ARG_NUMBER(may_await_witness(redis)),
                     ARG_TEXT(spare_generation), ARG_TEXT(redis->seen_run_id),
                     ARG_NUMBER(redis->seen_revision), ARG_NUMBER(redis->renewed_at_ms),
                     ARG_NUMBER(redis->reclaiming_at_ms), ARG_NUMBER(redis->is_member),
                     ARG_TEXT(is_worker ? "worker" : "dispatcher"),
                     ARG_TEXT(is_worker ? settings->id : "a dispatcher"), ARG_NUMBER(settings->lease_ms),
                     ARG_NUMBER(settings->slots), ARG_NUMBER(settings->max_sessions), ARG_TEXT(quotas.data),
                     ARG_LIST(&held.jobs), ARG_LIST(&held.sessions)),
                on_join_reply, redis);
    resp_release(&held.jobs);
    resp_release(&held.sessions);
}

void redis_rejoin(struct redis_client *redis)
{
    if (TAKE_AND_LEAVE(redis->awaits_rejoin, false))
        join(redis);
}

static void decode_left(const struct reply_handler *handler, UNUSED const redisReply *result)
{
    ((loop_fn *)handler->callback)(handler->context);
}

void redis_leave(struct redis_client *redis, loop_fn *left, void *context)
{
    bool joined = redis_is_joined(redis);
    redis->leaving = true;
    if (joined)
        redis_call(redis, SCRIPT_leave, &NO_ARG, HANDLER(decode_left, left, context));
    else
        left(context);
}

/* The client and its state. */

static void on_up(void *context, const struct redis_server *server)
{
    struct redis_client *redis = context;
    redis->server = *server;
    join(redis);
}

static void on_down(void *context, const struct error *reason, bool fatal)
{
    struct redis_client *redis = context;
    redis->joined = false;
    redis->awaits_migration = TAKE_AND_LEAVE(redis->found_earlier_format, false);
    redis->failure = *reason;
    redis_hold_steps(redis, false);
    if (fatal && !redis->ever_joined)
        redis->hooks->unusable(redis->context, reason);
    else
        log_warning_throttled(&redis->next_warning_ms, "%s; retrying", redis->failure.message);
}

static void on_message(void *context, const char *text)
{
    struct redis_client *redis = context;
    if (redis_is_joined(redis))
        redis->hooks->woken(redis->context, text);
}

static void on_server_seen(void *context, const struct redis_endpoint *server)
{
    struct redis_client *redis = context;
    if (redis->hooks->server_seen)
        redis->hooks->server_seen(redis->context, server->host, (uint16_t)server->port);
}

int redis_client_new(struct event_base *base, const struct settings *settings, enum program program,
                     const struct redis_hooks *hooks, void *context, struct redis_client **redis,
                     struct error *error)
{
    static const struct redis_connection_hooks connection_hooks = {on_up, on_down, on_message,
                                                                   on_server_seen};
    AUTO_FREE struct redis_client *made = NEW(struct redis_client);
    *made = (struct redis_client){settings, program, hooks, .context = context};
    if (token_generate(made->token, error) < 0 || redis_address_of(settings, &made->address, error) < 0)
        return -error->number;

    made->steps_due = trigger_new(base, send_steps, made);
    string_list_take(&made->channels, alloc_printf("%swake:%s", made->address.prefix, made->token));
    if (program == PROGRAM_DISPATCHER)
        string_list_take(&made->channels, alloc_printf("%swake:dispatchers", made->address.prefix));
    error_set(&made->failure, EAGAIN, "not yet connected to Redis at %s", made->address.label);
    made->connection = redis_connection_new(base, &made->address, &made->channels, &connection_hooks, made);
    int64_t interval_ms = MIN(settings->lease_ms / HEARTBEATS_PER_LEASE, LONGEST_HEARTBEAT_MS);
    made->heartbeat = trigger_new_periodic(base, interval_ms, on_heartbeat_due, made);
    *redis = TAKE_PTR(made);
    return 0;
}

void redis_client_destroy(struct redis_client *redis)
{
    if (!redis)
        return;
    redis->joined = redis->joining = false;
    redis_connection_destroy(TAKE_PTR(redis->connection));
    send_steps(redis);
    trigger_destroy(redis->steps_due);
    trigger_destroy(redis->heartbeat);
    buffer_release(&redis->offers);
    string_list_release(&redis->channels);
    redis_address_release(&redis->address);
    free(redis);
}

bool redis_is_joined(const struct redis_client *redis)
{
    return redis->joined && redis_is_joined_or_joining(redis);
}

bool redis_is_joined_or_joining(const struct redis_client *redis)
{
    return (redis->joined || redis->joining) && !redis->leaving && redis_connection_is_up(redis->connection);
}

bool redis_awaits_migration(const struct redis_client *redis)
{
    return redis->awaits_migration;
}

bool redis_is_draining(const struct redis_client *redis)
{
    return redis->drain_until_ms > 0;
}

int redis_check_health(const struct redis_client *redis, struct error *error)
{
    if (redis->joined && clock_monotonic_ms() >= redis->full_until_ms)
        return 0;
    *error = redis->failure;
    return -error->number;
}

int64_t redis_now_ms(const struct redis_client *redis)
{
    return clock_wall_ms() - redis->clock_error_ms;
}

const char *redis_generation(const struct redis_client *redis)
{
    return redis->generation;
}
