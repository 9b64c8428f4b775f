/*
 * A daemon's client of Redis, which keeps it a member of the cluster: it joins, renews its lease with
 * heartbeats, and joins again after any fault. calls.h and admission.h have the calls that a member makes.
 */
#pragma once

#include "common/config/settings.h"
#include "common/loop/loop.h"
#include "common/redis/resp.h"
#include "common/redis/scripts.h"

struct redis_client;

/* The jobs and sessions that a member holds. It lists them when it joins, and Redis compares. */
struct held_work {
    struct resp_array jobs, sessions;
};

void held_work_add_job(struct held_work *work, int64_t number);
void held_work_add_session(struct held_work *work, const char *key, int64_t epoch, const json_t *description);

enum redis_loss {
    REDIS_DATA_LOST,  /* the member's jobs are void, but it can restore its sessions */
    REDIS_LEASE_LOST, /* its jobs and its sessions were reclaimed */
};

/* What a worker says of itself. A dispatcher leaves it zeroed. */
struct heartbeat {
    bool accepting;       /* it takes new work */
    bool short_of_memory; /* for now, new sessions should go to other workers */
    json_t *description;
    struct buffer offers; /* see common/protocol/needs.h */
};

struct redis_hooks {
    void (*list_held_work)(void *context, struct held_work *work);

    /* Runs before `joined`, for each listed session that is no longer this member's. */
    void (*session_refused)(void *context, const char *key, int64_t epoch);
    void (*joined)(void *context);

    /* The member must drop the work that is void, and then call redis_rejoin(). */
    void (*lost)(void *context, enum redis_loss loss);

    void (*fill_heartbeat)(void *context, struct heartbeat *heartbeat);

    /* There may be work. `partition` is empty, or names a partition whose window has changed. */
    void (*woken)(void *context, const char *partition);

    /* Runs whenever a heartbeat is due, if a draining worker has no session left or is past its deadline. */
    void (*drained)(void *context);

    /* The server's settings or its data's format rule it out. */
    void (*unusable)(void *context, const struct error *reason);

    /* Optional. Names each server that Sentinels or cluster nodes report, again and again. */
    void (*server_seen)(void *context, const char *host, uint16_t port);
};

/* The quotas in `settings` must have been checked. */
int redis_client_new(struct event_base *base, const struct settings *settings, enum program program,
                     const struct redis_hooks *hooks, void *context, struct redis_client **redis,
                     struct error *error);

/* Calls that are under way fail first. Accepts NULL. */
void redis_client_destroy(struct redis_client *redis);

/* Calls may be made only while this is true. */
bool redis_is_joined(const struct redis_client *redis);

/*
 * Also true once the held work has been sent, while the reply is awaited. A call that gives up held work must
 * be made then too, or Redis would go on believing that the member has it.
 */
bool redis_is_joined_or_joining(const struct redis_client *redis);

/* Drains this worker, whether or not Redis can be reached. A drain that is under way keeps its deadline. */
void redis_drain(struct redis_client *redis, int64_t deadline_ms);

/* The keys are in an earlier format, and cannot be migrated while a dispatcher of that format runs. */
bool redis_awaits_migration(const struct redis_client *redis);

bool redis_is_draining(const struct redis_client *redis);
int redis_check_health(const struct redis_client *redis, struct error *error);

/* This machine's wall clock, or Redis's if this one is far ahead. */
int64_t redis_now_ms(const struct redis_client *redis);

/* Names Redis's data set, and changes when data is lost. Known once the member has joined. */
const char *redis_generation(const struct redis_client *redis);

void redis_rejoin(struct redis_client *redis);
void redis_send_heartbeat(struct redis_client *redis);

/* While this is on, steps wait for further ones, and heartbeats and reports overtake them. */
void redis_hold_steps(struct redis_client *redis, bool holds);

/* Hands back all that the member holds. Calls `left` afterwards, even if that failed. */
void redis_leave(struct redis_client *redis, loop_fn *left, void *context);

/* Running scripts, for this folder's typed calls. */

/* `decode` gets the script's result, or NULL if the call failed, and casts `callback` to its real type. */
struct reply_handler {
    void (*decode)(const struct reply_handler *handler, const redisReply *result);
    void (*callback)(void);
    void *context;
};

#define HANDLER(decode, callback, context) \
    ((struct reply_handler){decode, (void (*)(void))(callback), context})
#define NO_HANDLER HANDLER(NULL, NULL, NULL)

void redis_call(struct redis_client *redis, enum script script, const struct resp_arg *args,
                struct reply_handler handler);

/*
 * Runs a step of job_steps.lua, which the first argument names. The steps that are asked for before the loop
 * next waits share one call. Steps and calls keep their order.
 */
void redis_call_step(struct redis_client *redis, const struct resp_arg *args, struct reply_handler handler);
