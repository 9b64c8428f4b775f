/* The dispatcher admits jobs, publishes the results that no worker will, and reclaims dead members' work. */
#include "common/daemon/daemon.h"
#include "common/log/log.h"
#include "common/loop/descriptors.h"
#include "common/loop/loop.h"
#include "common/protocol/quotas.h"
#include "common/protocol/required_key.h"
#include "dispatcher/consumer/consumer.h"
#include "dispatcher/consumer/lag.h"
#include "dispatcher/dashboard/dashboard.h"
#include "dispatcher/status/durability.h"
#include "dispatcher/status/responder.h"

#include <sys/param.h>

enum {
    /* reclaim.lua takes a longer silence for an outage. */
    SHORTEST_SWEEP_MS = 100,
    LONGEST_SWEEP_MS = 200,
    SWEEPS_PER_LEASE = 40,
    LEAST_DESCRIPTORS = 64,
    HTTP_DIVISOR = 4, /* the connections to Kafka need most of the descriptors */
};

struct dispatcher {
    struct cluster_member member;
    struct job_consumer *consumer;
    struct responder responder;
    struct lag *lag;
    struct durability *durability;
    struct dashboard dashboard;
    struct trigger *tick;
    bool sweeping;
    bool read_last_windows;
};

static void on_swept(void *context, size_t reclaimed, bool any_was_dispatcher)
{
    struct dispatcher *dispatcher = context;
    dispatcher->sweeping = false;
    dispatcher->dashboard.reclaimed += reclaimed;
    if (any_was_dispatcher)
        consumer_note_reclaim(dispatcher->consumer);
}

/* Reading the windows once more lets the last commit go as far as it can. */
static void stop_when_quiet(struct dispatcher *dispatcher)
{
    if (!TAKE_AND_LEAVE(dispatcher->read_last_windows, true))
        consumer_refresh_all(dispatcher->consumer);
    if (dispatcher->responder.calls_under_way == 0 && !consumer_is_waiting_for_redis(dispatcher->consumer))
        member_leave(&dispatcher->member);
}

static void on_tick(void *context)
{
    struct dispatcher *dispatcher = context;
    if (dispatcher->member.stopping) {
        stop_when_quiet(dispatcher);
    } else if (!dispatcher->sweeping && redis_is_joined(dispatcher->member.redis)) {
        dispatcher->sweeping = true;
        redis_sweep(dispatcher->member.redis, dispatcher->member.settings->placement_wait_ms, on_swept,
                    dispatcher);
    }
}

static void on_changed(void *context)
{
    struct dispatcher *dispatcher = context;
    consumer_resume(dispatcher->consumer);
    durability_resume(dispatcher->durability);
    responder_take_jobs(&dispatcher->responder);
}

static void on_woken(void *context, const char *partition)
{
    struct dispatcher *dispatcher = context;
    if (*partition)
        consumer_refresh(dispatcher->consumer, partition);
    else
        responder_take_jobs(&dispatcher->responder);
}

/* A dispatcher holds only its outbox. Each partition notices a new generation by itself. */
static void on_lost(void *context, enum redis_loss loss)
{
    struct dispatcher *dispatcher = context;
    if (loss == REDIS_DATA_LOST)
        consumer_note_data_loss(dispatcher->consumer);
    redis_rejoin(dispatcher->member.redis);
}

static int check_ready(void *context, struct error *reason)
{
    struct dispatcher *dispatcher = context;
    return consumer_check_health(dispatcher->consumer, reason);
}

static void dispatcher_release(struct dispatcher *dispatcher)
{
    dashboard_close(&dispatcher->dashboard);
    durability_destroy(dispatcher->durability);
    lag_destroy(dispatcher->lag);
    consumer_destroy(dispatcher->consumer);
    member_close(&dispatcher->member);
    trigger_destroy(dispatcher->tick);
}

/* Runs the loop until a signal has stopped it. */
static int dispatcher_run(struct event_base *base, const struct settings *settings, struct error *error)
{
    static const struct member_hooks hooks = {
        .lost = on_lost,
        .woken = on_woken,
        .changed = on_changed,
        .check_ready = check_ready,
    };
    CLEANUP(dispatcher_release) struct dispatcher dispatcher = {.responder.member = &dispatcher.member};
    int64_t sweep_ms = MIN(MAX(settings->lease_ms / SWEEPS_PER_LEASE, SHORTEST_SWEEP_MS), LONGEST_SWEEP_MS);
    dispatcher.tick = trigger_new_periodic(base, sweep_ms, on_tick, &dispatcher);

    if (member_open(&dispatcher.member, base, settings, PROGRAM_DISPATCHER, &hooks, &dispatcher, error) < 0 ||
        consumer_new(&dispatcher.member, &dispatcher.consumer, error) < 0)
        return -error->number;
    dispatcher.lag = lag_new(&dispatcher.member, dispatcher.consumer);
    dispatcher.durability = durability_new(&dispatcher.member);
    dispatcher.responder.durability = dispatcher.durability;
    dashboard_open(&dispatcher.dashboard, &dispatcher.member, dispatcher.consumer, dispatcher.durability);
    return member_run(&dispatcher.member, error);
}

static const struct daemon program = {
    .name = "sandq-dispatcher",
    .program = PROGRAM_DISPATCHER,
    .usage = "usage: sandq-dispatcher [SETTING...]\n"
             "\n"
             "Validates the jobs in Kafka, assigns them to workers through Redis, and reclaims the work of\n"
             "workers that have died. Run one or more.\n",
};

int main(int argc, char **argv)
{
    AUTO_SETTINGS struct settings settings = {0};
    AUTO_STRING_LIST struct string_list words = {0};
    int exit_code = daemon_start(&program, argc, argv, &settings, &words);
    if (exit_code != DAEMON_GO_ON)
        return exit_code;

    struct error error;
    if (words.count > 0) {
        error_set(&error, EINVAL, "unexpected '%s'", words.items[0]);
        return daemon_refuse(&program, &error);
    }
    AUTO_BUFFER struct buffer quotas = {0};
    if (required_key_check_setting(&settings.required_reuse_key, &error) < 0 ||
        quotas_append(&settings, &quotas, &error) < 0)
        return daemon_refuse(&program, &error);
    descriptor_share_lower(SHARE_HTTP, descriptors_raise_limit() / HTTP_DIVISOR);
    if (descriptors_check_free(LEAST_DESCRIPTORS, &error) < 0)
        return daemon_refuse(&program, &error);
    CLEANUP(event_base_free_at) struct event_base *base = loop_new();
    if (dispatcher_run(base, &settings, &error) == 0)
        return EXIT_SUCCESS;
    log_error("%s", error.message);
    return EXIT_FAILURE;
}
