/* What store.c and joining.c share. */
#pragma once

#include "common/base/digest.h"
#include "common/redis/link.h"
#include "common/redis/store.h"

struct store {
    const struct settings *settings;
    struct membership membership;
    const struct store_hooks *hooks;
    void *context;

    struct redis_address address;
    struct string_list channels;
    struct link *link;
    struct trigger *heartbeat, *turn_is_due;
    struct turn *turn;    /* not yet sent */
    struct buffer offers; /* as Redis has them */
    char *prefix;
    char token[TOKEN_TEXT_SIZE];
    int64_t link_number;
    struct redis_server server;

    char generation[TOKEN_TEXT_SIZE];
    char seen_run_id[RUN_ID_SIZE];
    int64_t seen_revision;
    int64_t renewed_at_ms;  /* by Redis's clock */
    int64_t drain_until_ms; /* likewise, or 0 */
    int64_t clock_error_ms;
    bool is_member; /* of that generation, as far as it knows */
    bool ever_joined;
    bool joining, joined;
    bool letting_go;
    bool leaving;

    struct error trouble;
    double full_until_ms;
    double next_complaint_ms;
};

/* Sends a script with the fence before its arguments, which may be NULL. */
void store_send(struct store *store, enum script script, const struct command *arguments,
                link_reply_fn *on_reply, void *context);

/* Does nothing while the link is down, or the member is letting go or leaving. */
void store_join(struct store *store);

/* "ok", or why the script did nothing. */
static inline const char *reply_standing(const redisReply *reply)
{
    return reply_text(reply_at(reply, 0));
}
