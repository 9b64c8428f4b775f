#include "common/member/member.h"

#include "common/log/log.h"
#include "common/metrics/exposition.h"

#include <signal.h>

enum {
    /* For the last results. What is recorded by then is published by a dispatcher; the rest runs again. */
    LEAVE_PATIENCE_MS = 10000,
};

static void on_left(void *context)
{
    struct member *member = context;
    event_base_loopbreak(member->base);
}

static void leave_now(void *context)
{
    struct member *member = context;
    result_statistics_report(member->result_statistics);
    if (!TAKE_AND_LEAVE(member->left, true))
        store_leave(member->store, on_left, member);
}

static bool has_published_all(const struct member *member)
{
    return outbox_is_empty(member->outbox) && member->event_publisher.count == 0;
}

static void on_published(void *context)
{
    struct member *member = context;
    if (member->leaving && has_published_all(member))
        leave_now(member);
}

static void on_change(void *context)
{
    struct member *member = context;
    if (member->leaving && has_published_all(member))
        leave_now(member);
    else
        member->hooks->changed(member->context);
}

void member_leave(struct member *member)
{
    if (!TAKE_AND_LEAVE(member->leaving, true))
        trigger_after(member->impatient, LEAVE_PATIENCE_MS);
    if (has_published_all(member))
        leave_now(member);
}

static void begin_stopping(struct member *member)
{
    member->stopping = true;
    store_beat(member->store);
    on_change(member);
}

static void on_drained(void *context)
{
    struct member *member = context;
    if (!member->stopping) {
        log_info("drained; stopping once the running work is done");
        begin_stopping(member);
    }
}

static void on_signal(void *context)
{
    struct member *member = context;
    if (!TAKE_AND_LEAVE(member->was_signalled, true)) {
        log_info("stopping once the running work is done; a second signal ends it sooner");
        begin_stopping(member);
    } else if (member->leaving) {
        leave_now(member);
    } else if (member->hooks->hurry) {
        member->hooks->hurry(member->context);
    }
}

static void on_take_stock(void *context, struct stock *stock)
{
    struct member *member = context;
    outbox_take_stock(member->outbox, stock);
    if (member->hooks->take_stock)
        member->hooks->take_stock(member->context, stock);
}

static void on_joined(void *context)
{
    struct member *member = context;
    outbox_resume(member->outbox);
    on_change(member);
}

static void on_session_refused(void *context, const char *key, int64_t epoch)
{
    struct member *member = context;
    member->hooks->session_refused(member->context, key, epoch);
}

static void on_lost(void *context, enum store_loss loss)
{
    struct member *member = context;
    outbox_forget(member->outbox);
    member->hooks->lost(member->context, loss);
}

static void on_advertise(void *context, struct advert *advert)
{
    struct member *member = context;
    if (member->hooks->advertise)
        member->hooks->advertise(member->context, advert);
}

static void on_woken(void *context, const char *partition)
{
    struct member *member = context;
    member->hooks->woken(member->context, partition);
}

static void on_refused(void *context, const struct error *reason)
{
    struct member *member = context;
    member->refusal = *reason;
    event_base_loopbreak(member->base);
}

static void on_broker_up(void *context)
{
    struct member *member = context;
    member->topics_exist = true;
    store_beat(member->store);
    on_change(member);
}

static void on_broker_out_of_reach(void *context)
{
    struct member *member = context;
    outbox_resume(member->outbox);
}

static int64_t now_ms(void *context)
{
    const struct member *member = context;
    return store_now_ms(member->store);
}

int member_check_ready(struct member *member, struct error *reason)
{
    if (member->stopping)
        return error_set(reason, ESHUTDOWN, "stopping");
    if (store_is_draining(member->store))
        return error_set(reason, ESHUTDOWN, "draining");

    /* Both servers may be down, and the operator should hear of both. */
    struct error kafka;
    bool kafka_is_up = broker_check_health(member->broker, &kafka) == 0;
    if (store_check_health(member->store, reason) < 0)
        return kafka_is_up ? -reason->number : error_wrap(reason, "%s; also", kafka.message);
    if (!kafka_is_up)
        return error_set(reason, kafka.number, "%s", kafka.message);
    return member->hooks->check_ready(member->context, reason);
}

static int check_ready(void *context, struct error *reason)
{
    return member_check_ready(context, reason);
}

void member_expose(struct member *member, struct buffer *text)
{
    struct error ignored;
    expose_heading(text, "build_info", "gauge", "The release of this process.");
    expose_value(text, "build_info", LABELS("version", SANDQ_VERSION), 1);
    expose_single(text, "ready", "1 while /readyz says so.", member_check_ready(member, &ignored) == 0);
    result_statistics_expose(member->result_statistics, text);
}

int member_open(struct member *member, struct event_base *base, const struct settings *settings,
                const struct membership *membership, const struct member_hooks *hooks, void *context,
                struct error *error)
{
    static const struct store_hooks store_hooks = {
        .take_stock = on_take_stock,
        .joined = on_joined,
        .session_refused = on_session_refused,
        .lost = on_lost,
        .advertise = on_advertise,
        .woken = on_woken,
        .drained = on_drained,
        .refused = on_refused,
    };
    static const struct broker_hooks broker_hooks = {on_broker_up, on_broker_out_of_reach, now_ms};

    member->base = base;
    member->hooks = hooks;
    member->context = context;
    member->terminated = trigger_new_signal(base, SIGTERM, on_signal, member);
    member->interrupted = trigger_new_signal(base, SIGINT, on_signal, member);
    member->impatient = trigger_new(base, leave_now, member);
    if (store_new(base, settings, membership, &store_hooks, member, &member->store, error) < 0 ||
        broker_new(base, settings, &broker_hooks, member, &member->broker, error) < 0)
        return -error->number;
    member->result_statistics = result_statistics_new(base, member->store);
    member->outbox = outbox_new(base, settings, member->store, member->broker, member->result_statistics,
                                on_published, on_change, member);
    struct topic_names topics;
    topic_names_init(&topics, settings->namespace);
    member->event_publisher.broker = member->broker;
    member->event_publisher.emptied = trigger_new(base, on_published, member);
    memcpy(member->event_publisher.topic, topics.of[TOPIC_EVENTS], TOPIC_NAME_SIZE);
    return settings->http ? http_server_new(base, settings->http, check_ready, member, &member->http, error)
                          : 0;
}

int member_run(struct member *member, struct error *error)
{
    event_base_dispatch(member->base);
    *error = member->refusal;
    return -error->number;
}

void member_close(struct member *member)
{
    http_server_destroy(member->http);
    store_destroy(member->store);
    broker_destroy(member->broker);
    outbox_destroy(member->outbox);
    result_statistics_destroy(member->result_statistics);
    trigger_destroy(member->event_publisher.emptied);
    trigger_destroy(member->terminated);
    trigger_destroy(member->interrupted);
    trigger_destroy(member->impatient);
    *member = (struct member){0};
}
