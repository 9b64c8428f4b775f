#include "dispatcher/dispatcher.h"

#include "dispatcher/answers.h"
#include "dispatcher/dashboard.h"
#include "dispatcher/durability.h"
#include "dispatcher/intake.h"
#include "dispatcher/lag.h"

enum {
    SWEEP_MS = 100, /* reclaim.lua takes a much longer silence for an outage */
};

struct dispatcher {
    const struct settings *settings;
    struct member member;
    struct intake *intake;
    struct answers answers;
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
        intake_suspect_stray(dispatcher->intake);
}

/* One last look at the windows lets the last commit go as far as it can. */
static void stop_when_quiet(struct dispatcher *dispatcher)
{
    if (!TAKE_AND_LEAVE(dispatcher->read_last_windows, true))
        intake_refresh_all(dispatcher->intake);
    if (dispatcher->answers.calls_under_way == 0 && !intake_is_waiting_for_redis(dispatcher->intake))
        member_leave(&dispatcher->member);
}

static void on_tick(void *context)
{
    struct dispatcher *dispatcher = context;
    if (dispatcher->member.stopping) {
        stop_when_quiet(dispatcher);
    } else if (!dispatcher->sweeping && store_is_joined(dispatcher->member.store)) {
        dispatcher->sweeping = true;
        store_sweep(dispatcher->member.store, dispatcher->settings->placement_wait_ms, on_swept, dispatcher);
    }
}

static void on_changed(void *context)
{
    struct dispatcher *dispatcher = context;
    intake_resume(dispatcher->intake);
    durability_resume(dispatcher->durability);
    answers_take(&dispatcher->answers);
}

static void on_woken(void *context, const char *partition)
{
    struct dispatcher *dispatcher = context;
    if (*partition)
        intake_refresh(dispatcher->intake, partition);
    else
        answers_take(&dispatcher->answers);
}

/* It has nothing but its outbox to let go of. Each partition notices a new generation by itself. */
static void on_lost(void *context, enum store_loss loss)
{
    struct dispatcher *dispatcher = context;
    if (loss == STORE_DATA_LOST)
        intake_note_data_loss(dispatcher->intake);
    store_rejoin(dispatcher->member.store);
}

static int check_ready(void *context, struct error *reason)
{
    struct dispatcher *dispatcher = context;
    return intake_check_health(dispatcher->intake, reason);
}

static void dispatcher_release(struct dispatcher *dispatcher)
{
    dashboard_close(&dispatcher->dashboard);
    durability_destroy(dispatcher->durability);
    lag_destroy(dispatcher->lag);
    intake_destroy(dispatcher->intake);
    member_close(&dispatcher->member);
    trigger_destroy(dispatcher->tick);
}

int dispatcher_run(struct event_base *base, const struct settings *settings, struct error *error)
{
    static const struct member_hooks hooks = {
        .lost = on_lost,
        .woken = on_woken,
        .changed = on_changed,
        .check_ready = check_ready,
    };
    CLEANUP(dispatcher_release) struct dispatcher dispatcher = {.settings = settings};
    dispatcher.answers = (struct answers){.settings = settings, .member = &dispatcher.member};
    dispatcher.tick = trigger_new_periodic(base, SWEEP_MS, on_tick, &dispatcher);

    struct membership membership = {.program = PROGRAM_DISPATCHER, .id = "a dispatcher"};
    if (member_open(&dispatcher.member, base, settings, &membership, &hooks, &dispatcher, error) < 0 ||
        intake_new(base, settings, &dispatcher.member, &dispatcher.intake, error) < 0)
        return -error->number;
    dispatcher.lag = lag_new(base, settings, &dispatcher.member, dispatcher.intake);
    dispatcher.durability = durability_new(base, settings, &dispatcher.member);
    dispatcher.answers.durability = dispatcher.durability;
    dashboard_open(&dispatcher.dashboard, base, settings, &dispatcher.member, dispatcher.intake,
                   dispatcher.durability);
    return member_run(&dispatcher.member, error);
}
