/*
 * The connections to Redis: one for scripts and one for wake-ups. They are up or down together, and the link
 * keeps trying to bring them up.
 */
#pragma once

#include "common/alloc/string_list.h"
#include "common/loop/loop.h"
#include "common/redis/address.h"
#include "common/redis/command.h"
#include "common/redis/scripts.h"

struct link;

enum {
    RUN_ID_SIZE = 64,
};

struct redis_server {
    char run_id[RUN_ID_SIZE]; /* new each time that it starts */
    bool keeps_log;           /* appendonly */
};

struct link_hooks {
    /* The scripts are loaded. */
    void (*up)(void *context, const struct redis_server *server);

    /* Every call has been answered by now. Trying again cannot help if `fatal`, though the link does. */
    void (*down)(void *context, const struct error *reason, bool fatal);

    void (*message)(void *context, const char *text);
};

/* `reply` is NULL if the link broke, and the script may then have run or not. It may be an error reply. */
typedef void link_reply_fn(void *context, const redisReply *reply);

/* `address` and `channels` outlive the link. */
struct link *link_new(struct event_base *base, const struct redis_address *address,
                      const struct string_list *channels, const struct link_hooks *hooks, void *context);

/* Calls that are under way are answered with NULL. Accepts NULL. */
void link_destroy(struct link *link);

bool link_is_up(const struct link *link);

/* While the link is up. Replies come in the order of the calls. */
void link_call(struct link *link, enum script script, const struct command *arguments,
               link_reply_fn *on_reply, void *context);

/* Takes the link down, as if it had broken. */
void link_reset(struct link *link, const char *reason);
