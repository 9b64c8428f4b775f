/*
 * A connection to the Redis master that has the namespace, which keeps finding that master and reconnecting.
 * It has two links, which are up or down together: one for scripts, and one that subscribes to wake-ups.
 */
#pragma once

#include "common/alloc/string_list.h"
#include "common/redis/link.h"
#include "common/redis/scripts.h"
#include "common/redis/server_info.h"

struct redis_connection;

struct redis_connection_hooks {
    /* Runs once both links are ready and the scripts are loaded. */
    void (*up)(void *context, const struct redis_server *server);

    /*
     * Runs after every call has had its reply. If `fatal`, reconnecting cannot help, though it is tried.
     * EAGAIN means that Sentinel or the cluster is expected to provide another master soon.
     */
    void (*down)(void *context, const struct error *reason, bool fatal);

    void (*message)(void *context, const char *text); /* may be NULL */

    /* Names each server that Sentinels or cluster nodes report, again and again. May be NULL. */
    void (*server_seen)(void *context, const struct redis_endpoint *server);
};

/* `address` and `channels`, which must not be empty, outlive the connection. */
struct redis_connection *redis_connection_new(struct event_base *base, const struct redis_address *address,
                                              const struct string_list *channels,
                                              const struct redis_connection_hooks *hooks, void *context);

/* Calls that are under way get a NULL reply. */
void redis_connection_destroy(struct redis_connection *conn);

bool redis_connection_is_up(const struct redis_connection *conn);

/* HOST:PORT of the master that it is connected to, or last tried. */
const char *redis_connection_label(const struct redis_connection *conn);

/* Call it only while the connection is up. Replies come in the order of the calls. */
void redis_connection_call(struct redis_connection *conn, enum script script, const struct resp_array *args,
                           redis_reply_fn *on_reply, void *context);

/* Takes the connection down, as if it had broken. */
void redis_connection_reset(struct redis_connection *conn, const char *reason);

/* The most descriptors that a connection needs beyond those for a single server. */
int redis_connection_extra_descriptors(const char *url);
