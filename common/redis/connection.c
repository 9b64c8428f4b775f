/*
 *   WAITING -> FINDING -> HANDSHAKE -> UP
 *      ^__________|___________|________|__> BROKEN
 *
 * A fault may show within a link's reply, where the link cannot be closed. So it only marks the connection as
 * broken, and the loop closes both links afterwards.
 */
#include "common/redis/connection.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/redis/cluster_search.h"
#include "common/redis/sentinels.h"

#include <sys/param.h>

enum {
    FIRST_RETRY_MS = 10,
    LONGEST_RETRY_MS = 250, /* well within any lease */
    STABLE_MS = 500,        /* a connection that has lasted this long is retried quickly again */
    DIGEST_SIZE = 41,
};

enum redis_state {
    STATE_WAITING,
    STATE_FINDING,
    STATE_HANDSHAKE,
    STATE_UP,
    STATE_BROKEN,
};

struct redis_connection {
    const struct redis_address *address;
    const struct string_list *channels;
    const struct redis_connection_hooks *hooks;
    void *context;

    struct sentinels *sentinels;    /* NULL for any other topology */
    struct cluster_search *cluster; /* likewise */
    struct resp_array keys;         /* that each call declares */

    enum redis_state state;
    struct redis_endpoint master;
    struct redis_link *commands, *subscriber;
    bool is_subscribed;
    struct redis_server server;
    char digests[SCRIPT_COUNT][DIGEST_SIZE];
    size_t scripts_loaded;
    double up_since_ms;

    struct error reason;
    int64_t retry_ms;
    struct trigger *close_broken, *retry;
};

/* Faults. */

static void fail_at(struct redis_connection *conn, const char *label, int number, const char *reason)
{
    if (conn->state == STATE_BROKEN || conn->state == STATE_WAITING)
        return;
    error_set(&conn->reason, number, "cannot %s Redis at %s: %s", number == EINVAL ? "use" : "reach", label,
              reason);
    if (conn->state == STATE_UP && clock_monotonic_ms() - conn->up_since_ms > STABLE_MS)
        conn->retry_ms = FIRST_RETRY_MS;
    conn->state = STATE_BROKEN;
    redis_link_fail(conn->commands, number, "%s", reason);
    trigger_soon(conn->close_broken);
}

static void fail(struct redis_connection *conn, int number, const char *reason)
{
    if (conn->sentinels && conn->state == STATE_HANDSHAKE)
        sentinels_note_attempt(conn->sentinels, false);
    if (number != EINVAL && number != EACCES)
        number = conn->address->topology == REDIS_SINGLE ? EHOSTUNREACH : EAGAIN;
    fail_at(conn, conn->master.label, number, reason);
}

void redis_connection_reset(struct redis_connection *conn, const char *reason)
{
    fail(conn, EHOSTUNREACH, reason);
}

static void close_broken(void *context)
{
    struct redis_connection *conn = context;
    redis_link_close(conn->commands);
    redis_link_close(conn->subscriber);
    conn->state = STATE_WAITING;
    trigger_after(conn->retry, conn->retry_ms);
    conn->retry_ms = MIN(2 * conn->retry_ms, LONGEST_RETRY_MS);
    conn->hooks->down(conn->context, &conn->reason, conn->reason.number == EINVAL);
}

static void on_link_closed(void *context, const struct error *reason)
{
    fail(context, reason->number, reason->message);
}

/* These errors say that the call did nothing, and that the master must be found or prepared again. */
static void on_refused(void *context, const char *error)
{
    static const struct {
        const char *start, *reason;
    } refusals[] = {
        {"READONLY", "it has become a replica"},
        {"MOVED ", "the namespace's hash slot is on another node"},
        {"ASK ", SLOT_IS_MOVING},
        {"TRYAGAIN", SLOT_IS_MOVING},
        {"CLUSTERDOWN", "the cluster is down"},
        {"NOSCRIPT", "it has dropped the scripts"},
    };
    for (size_t i = 0; i < LENGTH_OF(refusals); i++)
        if (text_starts_with(error, refusals[i].start))
            fail(context, EHOSTUNREACH, refusals[i].reason);
}

/* Calls. */

bool redis_connection_is_up(const struct redis_connection *conn)
{
    return conn->state == STATE_UP && redis_link_is_open(conn->commands);
}

const char *redis_connection_label(const struct redis_connection *conn)
{
    return conn->master.label;
}

void redis_connection_call(struct redis_connection *conn, enum script script, const struct resp_array *args,
                           redis_reply_fn *on_reply, void *context)
{
    redis_link_send(
        conn->commands,
        ARGS(ARG_TEXT("EVALSHA"), ARG_TEXT(conn->digests[script]), ARG_LIST(&conn->keys), ARG_ALL(args)),
        on_reply, context);
}

static void on_message(void *context, const char *text)
{
    struct redis_connection *conn = context;
    if (redis_connection_is_up(conn) && conn->hooks->message)
        conn->hooks->message(conn->context, text);
}

/* The handshake. The scripts are loaded last, so every other command has been answered once they are. */

static void come_up_if_ready(struct redis_connection *conn)
{
    if (conn->state != STATE_HANDSHAKE || conn->scripts_loaded < SCRIPT_COUNT || !conn->is_subscribed ||
        !redis_link_is_open(conn->commands))
        return;
    conn->state = STATE_UP;
    conn->up_since_ms = clock_monotonic_ms();
    if (conn->sentinels)
        sentinels_note_attempt(conn->sentinels, true);
    conn->hooks->up(conn->context, &conn->server);
}

static void on_accepted(void *context, const redisReply *reply)
{
    const struct redis_connection *conn = context;
    if (reply && reply->type == REDIS_REPLY_ERROR)
        redis_link_fail_with(conn->commands, reply->str);
}

/* A server that refuses INFO is used all the same. If it refuses everything, the next command says why. */
static void on_info(void *context, const redisReply *reply)
{
    struct redis_connection *conn = context;
    struct error error;
    if (reply && redis_server_parse(reply_string(reply), conn->address->topology, &conn->server, &error) < 0)
        fail(conn, error.number, error.message);
}

static void on_script_loaded(void *context, const redisReply *reply)
{
    struct redis_connection *conn = context;
    on_accepted(conn, reply);
    if (!redis_link_is_open(conn->commands))
        return;
    snprintf(conn->digests[conn->scripts_loaded++], DIGEST_SIZE, "%s", reply_string(reply));
    if (conn->scripts_loaded == 1)
        redis_link_open_beside(conn->subscriber, conn->commands);
    come_up_if_ready(conn);
}

static void on_commands_opened(void *context)
{
    struct redis_connection *conn = context;
    redis_link_send(conn->commands, ARGS(ARG_TEXT("INFO")), on_info, conn);
    if (conn->address->database != 0)
        redis_link_send(conn->commands, ARGS(ARG_TEXT("SELECT"), ARG_NUMBER(conn->address->database)),
                        on_accepted, conn);
    for (int script = 0; script < SCRIPT_COUNT; script++) {
        AUTO_BUFFER struct buffer source = {0};
        script_source(script, &source);
        alloc_require(!source.failed);
        redis_link_send(conn->commands, ARGS(ARG_TEXT("SCRIPT"), ARG_TEXT("LOAD"), ARG_TEXT(source.data)),
                        on_script_loaded, conn);
    }
}

static void on_subscriber_opened(void *context)
{
    const struct redis_connection *conn = context;
    redis_link_subscribe(conn->subscriber, string_list_items(conn->channels));
}

static void on_subscribed(void *context)
{
    struct redis_connection *conn = context;
    conn->is_subscribed = true;
    come_up_if_ready(conn);
}

/* Finding the master. */

static void on_server_seen(void *context, const struct redis_endpoint *server)
{
    const struct redis_connection *conn = context;
    if (conn->hooks->server_seen)
        conn->hooks->server_seen(conn->context, server);
}

static void on_master_found(void *context, const struct redis_endpoint *master)
{
    struct redis_connection *conn = context;
    if (conn->state == STATE_FINDING) {
        on_server_seen(conn, master);
        conn->master = *master;
        conn->state = STATE_HANDSHAKE;
        conn->scripts_loaded = 0;
        conn->is_subscribed = false;
        redis_link_open(conn->commands, master, &conn->address->login);
    } else if (!redis_endpoint_equal(master, &conn->master)) {
        AUTO_FREE char *reason = alloc_printf("Sentinel has made %s the master", master->label);
        fail_at(conn, conn->master.label, EAGAIN, reason);
    }
}

/* A reason names each server that it is about, so only the first seed goes before it. */
static void on_master_missing(void *context, const struct error *reason)
{
    struct redis_connection *conn = context;
    fail_at(conn, conn->address->seeds[0].label, reason->number, reason->message);
}

static void find_master(void *context)
{
    struct redis_connection *conn = context;
    conn->state = STATE_FINDING;
    if (conn->sentinels)
        sentinels_find_master(conn->sentinels);
    else if (conn->cluster)
        cluster_search_start(conn->cluster);
    else
        on_master_found(conn, &conn->address->seeds[0]);
}

struct redis_connection *redis_connection_new(struct event_base *base, const struct redis_address *address,
                                              const struct string_list *channels,
                                              const struct redis_connection_hooks *hooks, void *context)
{
    static const struct redis_link_hooks command_hooks = {on_commands_opened, on_link_closed,
                                                          .refused = on_refused};
    static const struct redis_link_hooks subscriber_hooks = {
        on_subscriber_opened, on_link_closed, .subscribed = on_subscribed, .message = on_message};
    static const struct discovery_hooks discovery_hooks = {on_master_found, on_master_missing,
                                                           on_server_seen};
    struct redis_connection *conn = NEW(struct redis_connection);
    *conn = (struct redis_connection){
        .address = address,
        .channels = channels,
        .hooks = hooks,
        .context = context,
        .commands = redis_link_new(base, address, &command_hooks, conn),
        .subscriber = redis_link_new(base, address, &subscriber_hooks, conn),
        .retry_ms = FIRST_RETRY_MS,
        .close_broken = trigger_new(base, close_broken, conn),
        .retry = trigger_new(base, find_master, conn),
    };
    if (address->topology == REDIS_SENTINEL)
        conn->sentinels = sentinels_new(base, address, &discovery_hooks, conn);
    if (address->topology == REDIS_CLUSTER) {
        AUTO_FREE char *key = alloc_printf("%s" ABSENT_KEY, address->prefix);
        resp_add(&conn->keys, ARGS(ARG_TEXT(key)));
        conn->cluster = cluster_search_new(base, address, &discovery_hooks, conn);
    }
    trigger_soon(conn->retry);
    return conn;
}

void redis_connection_destroy(struct redis_connection *conn)
{
    conn->state = STATE_BROKEN;
    redis_link_close(conn->commands);
    redis_link_destroy(conn->subscriber);
    redis_link_destroy(conn->commands);
    sentinels_destroy(conn->sentinels);
    cluster_search_destroy(conn->cluster);
    resp_release(&conn->keys);
    trigger_destroy(conn->close_broken);
    trigger_destroy(conn->retry);
    free(conn);
}

int redis_connection_extra_descriptors(const char *url)
{
    CLEANUP(redis_address_release) struct redis_address address = {0};
    struct error error;
    if (redis_address_parse(url, &address, &error) < 0 || address.topology == REDIS_SINGLE)
        return 0;
    return address.topology == REDIS_SENTINEL ? MAX_SENTINELS * SENTINEL_DESCRIPTORS : MAX_PROBES;
}
