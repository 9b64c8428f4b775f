#include "common/redis/store.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/json/text.h"
#include "common/log/log.h"
#include "common/protocol/quotas.h"
#include "common/redis/store_state.h"
#include "common/redis/turn.h"

#include <sys/param.h>

enum {
    BEATS_PER_LEASE = 4,
    LONGEST_BEAT_MS = 1000, /* reclaim.lua takes a longer silence of all members for an outage */
    COMPLAINT_MS = 10000,
    WRONG_CLOCK_MS = 60000, /* far more than an answer's way takes */
};

struct call {
    struct store *store;
    enum script script;
    store_decode_fn *decode;
    struct pending pending;
};

static void complain(struct store *store)
{
    if (clock_monotonic_ms() < store->next_complaint_ms)
        return;
    store->next_complaint_ms = clock_monotonic_ms() + COMPLAINT_MS;
    log_warning("%s; retrying", store->trouble.message);
}

void store_send(struct store *store, enum script script, const struct command *arguments,
                link_reply_fn *on_reply, void *context)
{
    AUTO_COMMAND struct command all = {0};
    command_add_text(&all, store->prefix);
    command_add_text(&all, store->generation);
    command_add_text(&all, store->token);
    command_add_number(&all, store->link_number);
    if (arguments)
        command_add_all(&all, arguments);
    link_call(store->link, script, &all, on_reply, context);
}

/* A full Redis refuses a script before it has done anything, so there is nothing to take stock of. */
static void handle_refusal(struct store *store, enum script script, const redisReply *reply)
{
    if (reply->type != REDIS_REPLY_ERROR) {
        link_reset(store->link, "it no longer has this process's lease");
    } else if (strstr(reply_text(reply), "OOM command not allowed")) {
        store->full_until_ms = clock_monotonic_ms() + LONGEST_BEAT_MS;
        error_set(&store->trouble, ENOSPC, "Redis at %s is full, so new jobs wait in Kafka",
                  store->address.label);
        complain(store);
    } else {
        AUTO_FREE char *reason = alloc_printf("%s.lua failed: %s", script_name(script), reply_text(reply));
        link_reset(store->link, reason);
    }
}

static void on_reply(void *context, const redisReply *reply)
{
    AUTO_FREE struct call *call = context;
    struct store *store = call->store;
    bool succeeded = strcmp(reply_standing(reply), "ok") == 0;
    if (succeeded)
        store->seen_revision = MAX(store->seen_revision, reply_number(reply_at(reply, 1)));
    else if (reply)
        handle_refusal(store, call->script, reply);
    if (call->decode)
        call->decode(&call->pending, succeeded ? reply_at(reply, 2) : NULL);
}

static void call_script(struct store *store, enum script script, const struct command *arguments,
                        store_decode_fn *decode, struct pending pending)
{
    struct call *call = NEW(struct call);
    *call = (struct call){store, script, decode, pending};
    store_send(store, script, arguments, on_reply, call);
}

/* A link that has broken since the first step is cleared up after this, so no turn reaches the next one. */
static void send_turn(void *context)
{
    struct store *store = context;
    struct turn *turn = TAKE_PTR(store->turn);
    struct pending pending = {.context = turn};
    if (turn && store->link && link_is_up(store->link))
        call_script(store, SCRIPT_turn, &turn->arguments, turn_decode, pending);
    else if (turn)
        turn_decode(&pending, NULL);
}

void store_call(struct store *store, enum script script, const struct command *arguments,
                store_decode_fn *decode, struct pending pending)
{
    send_turn(store);
    call_script(store, script, arguments, decode, pending);
}

void store_step(struct store *store, const char *step, const struct command *arguments,
                store_decode_fn *decode, struct pending pending)
{
    if (!store->turn) {
        store->turn = NEW(struct turn);
        trigger_soon(store->turn_is_due);
    }
    if (turn_add(store->turn, step, arguments, decode, pending))
        send_turn(store);
}

static void note_draining(struct store *store, int64_t until_ms, int64_t sessions)
{
    if (TAKE_AND_LEAVE(store->drain_until_ms, until_ms) != until_ms)
        log_info("draining: taking nothing new, and waiting up to %lld ms for its sessions to end",
                 (long long)MAX(until_ms - store->renewed_at_ms, 0));
    if (sessions == 0 || store->renewed_at_ms >= until_ms)
        store->hooks->drained(store->context);
}

bool store_is_draining(const struct store *store)
{
    return store->drain_until_ms > 0;
}

static void decode_beat(const struct pending *pending, const redisReply *answer)
{
    struct store *store = pending->context;
    if (!answer)
        return;
    store->renewed_at_ms = reply_number(reply_at(answer, 0));
    int64_t error_ms = clock_wall_ms() - store->renewed_at_ms;
    store->clock_error_ms = error_ms > WRONG_CLOCK_MS ? error_ms : 0;
    if (reply_count(answer) > 1)
        note_draining(store, reply_number(reply_at(answer, 1)), reply_number(reply_at(answer, 2)));
}

int64_t store_now_ms(const struct store *store)
{
    return clock_wall_ms() - store->clock_error_ms;
}

void store_beat(struct store *store)
{
    if (!store_is_joined(store))
        return;
    struct advert advert = {0};
    store->hooks->advertise(store->context, &advert);
    alloc_require(!advert.offers.failed);
    AUTO_COMMAND struct command arguments = {0};
    command_add_number(&arguments, advert.accepting);
    command_add_json(&arguments, advert.description);
    bool are_known = slice_equal(buffer_slice(&advert.offers), buffer_slice(&store->offers));
    command_add_text(&arguments, are_known ? NULL : advert.offers.data);
    command_add_number(&arguments, store->drain_until_ms);
    json_decref(advert.description);
    buffer_release(&store->offers);
    store->offers = advert.offers;
    store_call(store, SCRIPT_beat, &arguments, decode_beat, (struct pending){.context = store});
}

static void on_heartbeat(void *context)
{
    store_beat(context);
}

static void on_link_up(void *context, const struct redis_server *server)
{
    struct store *store = context;
    store->server = *server;
    store_join(store);
}

static void on_link_down(void *context, const struct error *reason, bool fatal)
{
    struct store *store = context;
    store->joined = false;
    store->trouble = *reason;
    if (fatal && !store->ever_joined)
        store->hooks->refused(store->context, reason);
    else
        complain(store);
}

static void on_message(void *context, const char *text)
{
    struct store *store = context;
    if (store_is_joined(store))
        store->hooks->woken(store->context, text);
}

int store_new(struct event_base *base, const struct settings *settings, const struct membership *membership,
              const struct store_hooks *hooks, void *context, struct store **store, struct error *error)
{
    static const struct link_hooks link_hooks = {on_link_up, on_link_down, on_message};
    AUTO_FREE struct store *made = NEW(struct store);
    *made =
        (struct store){.settings = settings, .membership = *membership, .hooks = hooks, .context = context};
    if (token_generate(made->token, error) < 0 || redis_address_of(settings, &made->address, error) < 0)
        return -error->number;

    made->turn_is_due = trigger_new(base, send_turn, made);
    made->prefix = alloc_printf("%s:", settings->namespace);
    string_list_take(&made->channels, alloc_printf("%swake:%s", made->prefix, made->token));
    if (membership->program == PROGRAM_DISPATCHER)
        string_list_take(&made->channels, alloc_printf("%swake:dispatchers", made->prefix));
    error_set(&made->trouble, EAGAIN, "not yet connected to Redis at %s", made->address.label);
    made->link = link_new(base, &made->address, &made->channels, &link_hooks, made);
    made->heartbeat = trigger_new_periodic(base, MIN(settings->lease_ms / BEATS_PER_LEASE, LONGEST_BEAT_MS),
                                           on_heartbeat, made);
    *store = TAKE_PTR(made);
    return 0;
}

void store_destroy(struct store *store)
{
    if (!store)
        return;
    store->joined = store->joining = false;
    link_destroy(TAKE_PTR(store->link));
    send_turn(store);
    trigger_destroy(store->turn_is_due);
    buffer_release(&store->offers);
    trigger_destroy(store->heartbeat);
    string_list_release(&store->channels);
    redis_address_release(&store->address);
    free(store->prefix);
    free(store);
}

bool store_is_joined(const struct store *store)
{
    return store->joined && !store->leaving && link_is_up(store->link);
}

bool store_has_sent_stock(const struct store *store)
{
    return store_is_joined(store) || (store->joining && !store->leaving && link_is_up(store->link));
}

int store_check_health(const struct store *store, struct error *error)
{
    if (store->joined && clock_monotonic_ms() >= store->full_until_ms)
        return 0;
    *error = store->trouble;
    return -error->number;
}

const char *store_generation(const struct store *store)
{
    return store->generation;
}

static void decode_left(const struct pending *pending, UNUSED const redisReply *answer)
{
    ((loop_fn *)pending->callback)(pending->context);
}

void store_leave(struct store *store, loop_fn *left, void *context)
{
    bool joined = store_is_joined(store);
    store->leaving = true;
    if (joined)
        store_call(store, SCRIPT_leave, NULL, decode_left, (struct pending){(void (*)(void))left, context});
    else
        left(context);
}
