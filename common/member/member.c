#include "common/member/member.h"

#include "common/log/log.h"
#include "common/metrics/exposition.h"

#include <signal.h>

enum {
    /* After this wait for the last results, a dispatcher publishes the recorded ones, and the rest rerun. */
    LEAVE_TIMEOUT_MS = 10000,
};

static void on_left(void *context)
{
    struct cluster_member *member = context;
    event_base_loopbreak(member->base);
}

static void leave_now(void *context)
{
    struct cluster_member *member = context;
    result_statistics_report(&member->statistics);
    if (!TAKE_AND_LEAVE(member->left, true))
        redis_leave(member->redis, on_left, member);
}

static bool has_published_all(const struct cluster_member *member)
{
    return outbox_is_empty(member->outbox) && member->event_publisher.count == 0;
}

static void on_published(void *context)
{
    struct cluster_member *member = context;
    if (member->leaving && has_published_all(member))
        leave_now(member);
}

static void on_change(void *context)
{
    struct cluster_member *member = context;
    if (member->leaving && has_published_all(member))
        leave_now(member);
    else
        member->hooks->changed(member->context);
}

void member_leave(struct cluster_member *member)
{
    if (!TAKE_AND_LEAVE(member->leaving, true))
        trigger_after(member->leave_timeout, LEAVE_TIMEOUT_MS);
    if (has_published_all(member))
        leave_now(member);
}

static void begin_stopping(struct cluster_member *member)
{
    member->stopping = true;
    redis_send_heartbeat(member->redis);
    on_change(member);
}

static void on_drained(void *context)
{
    struct cluster_member *member = context;
    if (!member->stopping) {
        log_info("drained; stopping once the running work is done");
        begin_stopping(member);
    }
}

static void on_signal(void *context)
{
    struct cluster_member *member = context;
    if (!TAKE_AND_LEAVE(member->was_signalled, true)) {
        log_info("stopping once the running work is done; a second signal ends it sooner");
        begin_stopping(member);
    } else if (member->leaving) {
        leave_now(member);
    } else if (member->hooks->hurry) {
        member->hooks->hurry(member->context);
    }
}

static void on_list_held_work(void *context, struct held_work *work)
{
    struct cluster_member *member = context;
    outbox_list_held_work(member->outbox, work);
    if (member->hooks->list_held_work)
        member->hooks->list_held_work(member->context, work);
}

static void on_joined(void *context)
{
    struct cluster_member *member = context;
    outbox_resume(member->outbox);
    on_change(member);
}

static void on_session_refused(void *context, const char *key, int64_t epoch)
{
    struct cluster_member *member = context;
    member->hooks->session_refused(member->context, key, epoch);
}

static void on_lost(void *context, enum redis_loss loss)
{
    struct cluster_member *member = context;
    outbox_forget(member->outbox);
    member->hooks->lost(member->context, loss);
}

static void on_fill_heartbeat(void *context, struct heartbeat *heartbeat)
{
    struct cluster_member *member = context;
    if (member->hooks->fill_heartbeat)
        member->hooks->fill_heartbeat(member->context, heartbeat);
}

static void on_woken(void *context, const char *partition)
{
    struct cluster_member *member = context;
    member->hooks->woken(member->context, partition);
}

static void on_unusable(void *context, const struct error *reason)
{
    struct cluster_member *member = context;
    member->failure = *reason;
    event_base_loopbreak(member->base);
}

static void on_server_seen(void *context, const char *host, uint16_t port)
{
    struct cluster_member *member = context;
    if (member->hooks->server_seen)
        member->hooks->server_seen(member->context, host, port);
}

static void on_broker_up(void *context)
{
    struct cluster_member *member = context;
    member->topics_exist = true;
    redis_send_heartbeat(member->redis);
    on_change(member);
}

static void on_broker_out_of_reach(void *context)
{
    struct cluster_member *member = context;
    outbox_resume(member->outbox);
}

static int64_t now_ms(void *context)
{
    const struct cluster_member *member = context;
    return redis_now_ms(member->redis);
}

int member_check_ready(struct cluster_member *member, struct error *reason)
{
    if (member->stopping)
        return error_set(reason, ESHUTDOWN, "stopping");
    if (redis_is_draining(member->redis))
        return error_set(reason, ESHUTDOWN, "draining");

    /* Both servers may be down, and the operator should hear of both. */
    struct error kafka;
    bool kafka_is_up = broker_check_health(member->broker, &kafka) == 0;
    /* An upgrade stops the next old dispatcher once this one is ready, and this one waits for that. */
    if (kafka_is_up && member->program == PROGRAM_DISPATCHER && redis_awaits_migration(member->redis))
        return 0;
    if (redis_check_health(member->redis, reason) < 0)
        return kafka_is_up ? -reason->number : error_wrap(reason, "%s; also", kafka.message);
    if (!kafka_is_up)
        return error_set(reason, kafka.number, "%s", kafka.message);
    return member->hooks->check_ready(member->context, reason);
}

static int check_ready(void *context, struct error *reason)
{
    return member_check_ready(context, reason);
}

void member_expose(struct cluster_member *member, struct buffer *text)
{
    struct error ignored;
    expose_heading(text, "build_info", "gauge", "The release of this process.");
    expose_value(text, "build_info", LABELS("version", SANDQ_VERSION), 1);
    expose_single(text, "ready", "1 while /readyz says so.", member_check_ready(member, &ignored) == 0);
    totals_expose(&member->statistics.totals, text);
}

int member_open(struct cluster_member *member, struct event_base *base, const struct settings *settings,
                enum program program, const struct member_hooks *hooks, void *context, struct error *error)
{
    static const struct redis_hooks redis_hooks = {
        .list_held_work = on_list_held_work,
        .joined = on_joined,
        .session_refused = on_session_refused,
        .lost = on_lost,
        .fill_heartbeat = on_fill_heartbeat,
        .woken = on_woken,
        .drained = on_drained,
        .unusable = on_unusable,
        .server_seen = on_server_seen,
    };
    static const struct broker_hooks broker_hooks = {on_broker_up, on_broker_out_of_reach, now_ms};

    member->base = base;
    member->settings = settings;
    topic_names_init(&member->topics, settings->namespace);
    member->program = program;
    member->hooks = hooks;
    member->context = context;
    member->terminated = trigger_new_signal(base, SIGTERM, on_signal, member);
    member->interrupted = trigger_new_signal(base, SIGINT, on_signal, member);
    member->leave_timeout = trigger_new(base, leave_now, member);
    if (redis_client_new(base, settings, program, &redis_hooks, member, &member->redis, error) < 0 ||
        broker_new(base, settings, &broker_hooks, member, &member->broker, error) < 0)
        return -error->number;
    result_statistics_open(&member->statistics, base, member->redis);
    member->outbox = outbox_new(base, &member->topics, member->redis, member->broker, &member->statistics,
                                on_published, on_change, member);
    member->event_publisher = (struct event_publisher){
        member->broker, trigger_new(base, on_published, member), .topic = member->topics.of[TOPIC_EVENTS],
        .inbox_topic = member->topics.inboxes};
    member->inbox_notices = (struct inbox_notices){member->broker, .topic = member->topics.inboxes};
    return settings->http ? http_server_new(base, settings->http, check_ready, member, &member->http, error)
                          : 0;
}

int member_run(struct cluster_member *member, struct error *error)
{
    event_base_dispatch(member->base);
    *error = member->failure;
    return -error->number;
}

void member_close(struct cluster_member *member)
{
    http_server_destroy(member->http);
    redis_client_destroy(member->redis);
    broker_destroy(member->broker);
    outbox_destroy(member->outbox);
    result_statistics_close(&member->statistics);
    trigger_destroy(member->event_publisher.emptied);
    trigger_destroy(member->terminated);
    trigger_destroy(member->interrupted);
    trigger_destroy(member->leave_timeout);
    *member = (struct cluster_member){0};
}
