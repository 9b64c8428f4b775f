/*
 *   link up -> join.lua -> joined -> any fault -> link down -> link up -> ...
 *
 * There is one way back from every fault, be it a broken connection, a script's error or a fence: drop the
 * link and join again. join.lua then says what was lost, if anything, and undoes claims whose answers never
 * arrived.
 */
#include "common/alloc/alloc.h"
#include "common/log/log.h"
#include "common/protocol/quotas.h"
#include "common/redis/store_state.h"

struct stock {
    struct command jobs;
    struct command sessions;
    size_t session_count;
};

void stock_add_job(struct stock *stock, int64_t number)
{
    command_add_number(&stock->jobs, number);
}

void stock_add_session(struct stock *stock, const char *key, int64_t epoch, const json_t *description)
{
    command_add_text(&stock->sessions, key);
    command_add_number(&stock->sessions, epoch);
    command_add_json(&stock->sessions, description);
    stock->session_count++;
}

static void become_member(struct store *store, const redisReply *reply)
{
    const redisReply *answer = reply_at(reply, 2), *refused = reply_at(answer, 1);
    snprintf(store->generation, sizeof store->generation, "%s", reply_text(reply_at(answer, 0)));
    memcpy(store->seen_run_id, store->server.run_id, sizeof store->seen_run_id);
    store->seen_revision = reply_number(reply_at(reply, 1));
    store->is_member = store->ever_joined = store->joined = true;
    store->next_complaint_ms = 0;
    buffer_release(&store->offers);
    log_info("connected to Redis at %s", store->address.label);

    for (size_t i = 0; i < reply_count(refused); i++) {
        const redisReply *session = reply_at(refused, i);
        store->hooks->session_refused(store->context, reply_text(reply_at(session, 0)),
                                      reply_number(reply_at(session, 1)));
    }
    store_beat(store);
    store->hooks->joined(store->context);
}

static void let_go(struct store *store, enum store_loss loss)
{
    error_set(&store->trouble, EAGAIN,
              loss == STORE_DATA_LOST
                  ? "Redis at %s has lost data; recovering from Kafka"
                  : "this process was silent for longer than its lease in Redis at %s, and "
                    "its work was reclaimed",
              store->address.label);
    log_warning("%s", store->trouble.message);
    store->is_member = false;
    store->letting_go = true;
    store->hooks->lost(store->context, loss);
}

static void on_join_reply(void *context, const redisReply *reply)
{
    struct store *store = context;
    store->joining = false;
    const char *standing = reply_standing(reply), *detail = reply_text(reply_at(reply_at(reply, 2), 0));
    if (strcmp(standing, "ok") == 0) {
        become_member(store, reply);
    } else if (strcmp(standing, "new_generation") == 0) {
        snprintf(store->generation, sizeof store->generation, "%s", detail);
        store->seen_revision = 0;
        let_go(store, STORE_DATA_LOST);
    } else if (strcmp(standing, "reclaimed") == 0) {
        let_go(store, STORE_LEASE_LOST);
    } else if (strcmp(standing, "unknown_format") == 0) {
        error_set(&store->trouble, EPROTO,
                  "Redis at %s holds namespace %s in format %s, which this release cannot read",
                  store->address.label, store->settings->namespace, detail);
        store->hooks->refused(store->context, &store->trouble);
    } else if (reply) {
        link_reset(store->link, reply->type == REDIS_REPLY_ERROR ? reply_text(reply) : standing);
    }
}

static void add_identity(const struct store *store, struct command *arguments)
{
    command_add_text(arguments, store->membership.program == PROGRAM_WORKER ? "worker" : "dispatcher");
    command_add_text(arguments, store->membership.id);
    command_add_number(arguments, store->settings->lease_ms);
    command_add_number(arguments, store->settings->slots);
    command_add_number(arguments, store->settings->max_sessions);

    AUTO_BUFFER struct buffer quotas = {0};
    struct error error;
    alloc_require(quotas_append(store->settings, &quotas, &error) == 0);
    command_add(arguments, buffer_slice(&quotas));
}

static void add_stock(const struct store *store, struct command *arguments)
{
    struct stock stock = {0};
    store->hooks->take_stock(store->context, &stock);
    command_add_number(arguments, (int64_t)stock.jobs.count);
    command_add_all(arguments, &stock.jobs);
    command_add_number(arguments, (int64_t)stock.session_count);
    command_add_all(arguments, &stock.sessions);
    command_release(&stock.jobs);
    command_release(&stock.sessions);
}

void store_join(struct store *store)
{
    if (store->letting_go || store->leaving || !link_is_up(store->link))
        return;
    char spare_generation[TOKEN_TEXT_SIZE];
    struct error error;
    if (token_generate(spare_generation, &error) < 0) {
        link_reset(store->link, error.message);
        return;
    }
    AUTO_COMMAND struct command arguments = {0};
    command_add_text(&arguments, store->server.run_id);
    command_add_number(&arguments, store->server.keeps_log);
    command_add_text(&arguments, spare_generation);
    command_add_text(&arguments, store->seen_run_id);
    command_add_number(&arguments, store->seen_revision);
    command_add_number(&arguments, store->renewed_at_ms);
    command_add_number(&arguments, store->is_member);
    add_identity(store, &arguments);
    add_stock(store, &arguments);
    store->link_number++;
    store->joining = true;
    store_send(store, SCRIPT_join, &arguments, on_join_reply, store);
}

void store_rejoin(struct store *store)
{
    if (TAKE_AND_LEAVE(store->letting_go, false))
        store_join(store);
}
