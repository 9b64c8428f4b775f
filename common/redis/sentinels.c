/*
 * Each Sentinel is asked once a second, and at once when it announces a step of a failover. Only the Sentinel
 * that leads a failover announces its start, a few hundred milliseconds before it promotes a replica. Daemons
 * that stop writing then leave the replica with all the data.
 */
#include "common/redis/sentinels.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/redis/link.h"
#include "common/redis/master_choice.h"

enum {
    POLL_MS = 1000,
    SLOW_SENTINEL_MS = 500,   /* how long the first answer waits for the others, one of which may be newer */
    LONGEST_PAUSE_MS = 5000,  /* a failover that is stuck must not keep daemons from a master that works */
    POLLS_AFTER_REFUSAL = 60, /* an ACL may allow questions but no subscription */
};

struct sentinel {
    struct sentinels *all;
    struct redis_endpoint endpoint; /* its port is 0 while the entry is free */
    struct redis_link *questions, *events;
    const struct redis_login *login;
    bool is_new; /* its link has neither answered nor failed */
    bool has_view;
    struct sentinel_view view, next_view;
    double promoting_since_ms;
    int polls_until_subscribing;
    struct error failure;
};

struct sentinels {
    struct event_base *base;
    const struct redis_address *address;
    const struct discovery_hooks *hooks;
    void *context;
    struct sentinel entries[MAX_SENTINELS]; /* the seeds, and then those that they named */
    struct master_choice choice;
    bool has_settled;
    struct trigger *poll, *report, *stop_waiting;
};

#define FOR_EACH_SENTINEL(each, all)                                                                   \
    for (struct sentinel * (each) = (all)->entries; (each) < (all)->entries + MAX_SENTINELS; (each)++) \
        if ((each)->endpoint.port != 0)

static void add_sentinel(struct sentinels *all, const struct redis_endpoint *endpoint);

/* Reporting. */

static void report_failure(struct sentinels *all)
{
    AUTO_BUFFER struct buffer reasons = {0};
    bool is_wrong_kind = true;
    FOR_EACH_SENTINEL (sentinel, all) {
        buffer_printf(&reasons, "%s%s: %s", reasons.size ? "; " : "", sentinel->endpoint.label,
                      sentinel->failure.message);
        is_wrong_kind &= sentinel->failure.number == EINVAL;
    }
    alloc_require(!reasons.failed);
    struct error reason;
    error_set(&reason, is_wrong_kind ? EINVAL : EHOSTUNREACH, "no Sentinel names the master '%.100s': %s",
              all->address->master_name, reasons.data);
    all->hooks->failed(all->context, &reason);
}

static void report(void *context)
{
    struct sentinels *all = context;
    struct sentinel_view views[MAX_SENTINELS];
    size_t count = 0;
    bool awaits_answers = false;
    FOR_EACH_SENTINEL (sentinel, all) {
        awaits_answers |= sentinel->is_new;
        if (sentinel->has_view)
            views[count++] = sentinel->view;
    }
    if (awaits_answers && !all->has_settled) {
        if (count > 0)
            trigger_after_at_most(all->stop_waiting, SLOW_SENTINEL_MS);
        return;
    }
    all->has_settled |= count > 0;

    struct error reason;
    if (master_choice_update(&all->choice, views, count)) {
        error_set(&reason, EAGAIN, "Sentinel is replacing the master at %s", all->choice.master.label);
        all->hooks->failed(all->context, &reason);
    } else if (all->choice.master.port != 0) {
        all->hooks->found(all->context, &all->choice.master);
    } else {
        report_failure(all);
    }
}

static void stop_waiting(void *context)
{
    struct sentinels *all = context;
    all->has_settled = true;
    report(all);
}

/* Questions. */

/* A Sentinel describes a server as a list of names and values. */
static const char *field_of(const redisReply *server, const char *name)
{
    for (size_t i = 0; i + 1 < reply_count(server); i += 2)
        if (strcmp(reply_text(server, i), name) == 0)
            return reply_text(server, i + 1);
    return "";
}

static bool read_endpoint(const redisReply *server, struct redis_endpoint *endpoint)
{
    return redis_endpoint_set(endpoint, slice_of(field_of(server, "ip")),
                              strtol(field_of(server, "port"), NULL, 10));
}

static void on_replicas(void *context, const redisReply *reply)
{
    const struct sentinels *all = ((struct sentinel *)context)->all;
    struct redis_endpoint replica;
    for (size_t i = 0; i < reply_count(reply); i++)
        if (read_endpoint(reply_at(reply, i), &replica))
            all->hooks->server_seen(all->context, &replica);
}

static void on_peers(void *context, const redisReply *reply)
{
    struct sentinel *sentinel = context;
    struct sentinels *all = sentinel->all;
    size_t reached = 1;
    for (size_t i = 0; i < reply_count(reply); i++) {
        const char *flags = field_of(reply_at(reply, i), "flags");
        struct redis_endpoint peer;
        if (!read_endpoint(reply_at(reply, i), &peer))
            continue;
        all->hooks->server_seen(all->context, &peer);
        if (!strstr(flags, "s_down") && !strstr(flags, "disconnected")) {
            reached++;
            add_sentinel(all, &peer);
        }
    }
    sentinel->next_view.reaches_majority = 2 * reached > 1 + reply_count(reply);
}

static void on_description(void *context, const redisReply *reply)
{
    struct sentinel_view *view = &((struct sentinel *)context)->next_view;
    view->epoch = strtoll(field_of(reply, "config-epoch"), NULL, 10);
    view->is_promoting =
        strstr(field_of(reply, "flags"), "failover_in_progress") && read_endpoint(reply, &view->master);
}

/* Once a replica is promoted, this answer names it, although the description still names the old master. */
static void on_master(void *context, const redisReply *reply)
{
    struct sentinel *sentinel = context;
    struct redis_endpoint master;
    if (!reply)
        return;
    if (!redis_endpoint_set(&master, reply_slice(reply, 0), reply_number(reply, 1))) {
        redis_link_fail(sentinel->questions, ENOENT, "it knows no master of that name");
        return;
    }
    struct sentinel_view view = sentinel->next_view;
    view.is_promoting = view.is_promoting && redis_endpoint_equal(&master, &view.master);
    view.master = master;
    if (!view.is_promoting)
        sentinel->promoting_since_ms = 0;
    else if (sentinel->promoting_since_ms == 0)
        sentinel->promoting_since_ms = clock_monotonic_ms();
    view.is_promoting &= clock_monotonic_ms() < sentinel->promoting_since_ms + LONGEST_PAUSE_MS;

    sentinel->view = view;
    sentinel->has_view = true;
    sentinel->is_new = false;
    trigger_soon(sentinel->all->report);
    if (redis_link_is_closed(sentinel->events) && sentinel->polls_until_subscribing-- <= 0) {
        sentinel->polls_until_subscribing = POLLS_AFTER_REFUSAL;
        redis_link_open_beside(sentinel->events, sentinel->questions);
    }
}

static void ask(void *context)
{
    static const struct {
        const char *subcommand;
        redis_reply_fn *on_reply;
    } questions[] = {
        {"REPLICAS", on_replicas},
        {"SENTINELS", on_peers},
        {"MASTER", on_description},
        {"GET-MASTER-ADDR-BY-NAME", on_master},
    };
    struct sentinel *sentinel = context;
    for (size_t i = 0; i < LENGTH_OF(questions); i++)
        redis_link_send(sentinel->questions,
                        ARGS(ARG_TEXT("SENTINEL"), ARG_TEXT(questions[i].subcommand),
                             ARG_TEXT(sentinel->all->address->master_name)),
                        questions[i].on_reply, sentinel);
}

/* Only the master's address is needed, so a Sentinel's ACL may refuse the other questions. */
static void on_refused(void *context, const char *error)
{
    struct sentinel *sentinel = context;
    if (text_starts_with(error, "ERR unknown command"))
        redis_link_fail(sentinel->questions, EINVAL,
                        "it is not a Sentinel, so it needs redis:// or redis+cluster://");
    else if (strstr(error, "No such master"))
        redis_link_fail(sentinel->questions, ENOENT, "it knows no master of that name");
    else if (!text_starts_with(error, "NOPERM") || strcasestr(error, "get-master-addr-by-name"))
        redis_link_fail_with(sentinel->questions, error);
}

static bool is_seed(const struct sentinel *sentinel)
{
    return (size_t)(sentinel - sentinel->all->entries) < sentinel->all->address->seed_count;
}

static void forget(struct sentinel *sentinel)
{
    redis_link_close(sentinel->questions);
    redis_link_close(sentinel->events);
    sentinel->endpoint.port = 0;
}

/* Sentinels often share the master's login, so that is tried if they want one and have none of their own. */
static void on_questions_closed(void *context, const struct error *reason)
{
    struct sentinel *sentinel = context;
    const struct redis_address *address = sentinel->all->address;
    redis_link_close(sentinel->events);
    sentinel->polls_until_subscribing = 0;
    sentinel->has_view = false;
    sentinel->failure = *reason;
    if (reason->number == EACCES && !address->sentinel_login.password) {
        if (sentinel->login != &address->login && address->login.password) {
            sentinel->login = &address->login;
            redis_link_open(sentinel->questions, &sentinel->endpoint, sentinel->login);
            return;
        }
        sentinel->login = NULL;
        error_set(&sentinel->failure, EACCES, "%s (set redis-sentinel-password)", reason->message);
    }
    sentinel->is_new = false;
    trigger_soon(sentinel->all->report);
}

/* Events. */

static void on_events_opened(void *context)
{
    static const char *const channels[] = {"+try-failover", "+promoted-slave", "+switch-master",
                                           "-failover-abort-no-good-slave", NULL};
    const struct sentinel *sentinel = context;
    redis_link_subscribe(sentinel->events, channels);
}

static void on_events_closed(UNUSED void *context, UNUSED const struct error *reason)
{
}

static void on_subscribed(void *context)
{
    struct sentinel *sentinel = context;
    sentinel->polls_until_subscribing = 0;
    ask(sentinel);
}

static void on_event(void *sentinel, UNUSED const char *text)
{
    ask(sentinel);
}

/* The list of Sentinels. */

static void add_sentinel(struct sentinels *all, const struct redis_endpoint *endpoint)
{
    static const struct redis_link_hooks question_hooks = {ask, on_questions_closed, .refused = on_refused};
    static const struct redis_link_hooks event_hooks = {on_events_opened, on_events_closed,
                                                        .subscribed = on_subscribed, .message = on_event};
    struct sentinel *added = all->entries;
    while (added < all->entries + MAX_SENTINELS && added->endpoint.port != 0)
        added++;
    if (added == all->entries + MAX_SENTINELS)
        return;
    added->all = all;
    FOR_EACH_SENTINEL (known, all)
        if (!is_seed(added) && redis_link_leads_to(known->questions, endpoint))
            return;
    *added = (struct sentinel){
        .all = all,
        .endpoint = *endpoint,
        .questions = added->questions ?: redis_link_new(all->base, all->address, &question_hooks, added),
        .events = added->events ?: redis_link_new(all->base, all->address, &event_hooks, added),
        .login = &all->address->sentinel_login,
        .is_new = true,
    };
    redis_link_open(added->questions, endpoint, added->login);
}

/* A Sentinel that has gone makes room, since the others name it again if it returns. */
static bool is_superfluous(struct sentinel *sentinel)
{
    FOR_EACH_SENTINEL (other, sentinel->all)
        if (other->has_view &&
            (redis_link_is_closed(sentinel->questions) ||
             (is_seed(other) && redis_link_leads_to(other->questions, &sentinel->endpoint))))
            return !is_seed(sentinel);
    return false;
}

static void poll_all(void *context)
{
    struct sentinels *all = context;
    FOR_EACH_SENTINEL (sentinel, all) {
        if (is_superfluous(sentinel)) {
            forget(sentinel);
        } else if (redis_link_is_closed(sentinel->questions)) {
            sentinel->is_new = true;
            redis_link_open(sentinel->questions, &sentinel->endpoint, sentinel->login);
        } else if (sentinel->has_view) {
            ask(sentinel);
        }
    }
}

struct sentinels *sentinels_new(struct event_base *base, const struct redis_address *address,
                                const struct discovery_hooks *hooks, void *context)
{
    struct sentinels *all = NEW(struct sentinels);
    *all = (struct sentinels){base, address, hooks, .context = context};
    all->poll = trigger_new_periodic(base, POLL_MS, poll_all, all);
    all->report = trigger_new(base, report, all);
    all->stop_waiting = trigger_new(base, stop_waiting, all);
    for (size_t i = 0; i < address->seed_count; i++)
        add_sentinel(all, &address->seeds[i]);
    return all;
}

void sentinels_destroy(struct sentinels *sentinels)
{
    if (!sentinels)
        return;
    for (size_t i = 0; i < MAX_SENTINELS; i++) {
        redis_link_destroy(sentinels->entries[i].questions);
        redis_link_destroy(sentinels->entries[i].events);
    }
    trigger_destroy(sentinels->poll);
    trigger_destroy(sentinels->report);
    trigger_destroy(sentinels->stop_waiting);
    free(sentinels);
}

void sentinels_find_master(struct sentinels *sentinels)
{
    trigger_soon(sentinels->report);
}

void sentinels_note_attempt(struct sentinels *sentinels, bool succeeded)
{
    sentinels->choice.is_doubted = !succeeded;
}
