/*
 * A connection to Redis that keeps reconnecting. It has two sockets, which are up or down together: one for
 * scripts, and one that subscribes to wake-ups.
 */
#pragma once

#include "common/alloc/string_list.h"
#include "common/loop/loop.h"
#include "common/redis/address.h"
#include "common/redis/resp.h"
#include "common/redis/scripts.h"

struct redis_connection;

enum {
    RUN_ID_SIZE = 64,
};

struct redis_server {
    char run_id[RUN_ID_SIZE]; /* changes each time that the server starts */
    bool keeps_log;           /* appendonly is on */
};

struct redis_connection_hooks {
    /* Runs once both sockets are ready and the scripts are loaded. */
    void (*up)(void *context, const struct redis_server *server);

    /* Runs after every call has had its reply. If `fatal`, reconnecting cannot help, though it is tried. */
    void (*down)(void *context, const struct error *reason, bool fatal);

    void (*message)(void *context, const char *text); /* may be NULL */
};

/* `reply` may be an error. It is NULL if the connection broke, and the script may then have run or not. */
typedef void redis_reply_fn(void *context, const redisReply *reply);

/* `address` and `channels`, which must not be empty, outlive the connection. */
struct redis_connection *redis_connection_new(struct event_base *base, const struct redis_address *address,
                                              const struct string_list *channels,
                                              const struct redis_connection_hooks *hooks, void *context);

/* Calls that are under way get a NULL reply. */
void redis_connection_destroy(struct redis_connection *conn);

bool redis_connection_is_up(const struct redis_connection *conn);

/* Call it only while the connection is up. Replies come in the order of the calls. */
void redis_connection_call(struct redis_connection *conn, enum script script, const struct resp_array *args,
                           redis_reply_fn *on_reply, void *context);

/* Takes the connection down, as if it had broken. */
void redis_connection_reset(struct redis_connection *conn, const char *reason);
