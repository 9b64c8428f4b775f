/*
 *   WAITING -> RESOLVING -> HANDSHAKE -> UP
 *      ^___________|____________|________|__> BROKEN
 *
 * hiredis frees a context from within its own callbacks, and calls every pending callback while it does. So a
 * fault only marks the connection as broken, and the loop closes it afterwards.
 */
#include "common/redis/connection.h"

#include "common/alloc/alloc.h"
#include "common/loop/offload.h"

#include <fcntl.h>
#include <hiredis/adapters/libevent.h>
#include <hiredis/async.h>
#include <netdb.h>
#include <sys/param.h>

enum {
    SILENCE_MS = 3000,
    WATCH_MS = 500,
    FIRST_RETRY_MS = 10,
    LONGEST_RETRY_MS = 250, /* well within any lease */
    DIGEST_SIZE = 41,
};

enum redis_state {
    STATE_WAITING,
    STATE_RESOLVING,
    STATE_HANDSHAKE,
    STATE_UP,
    STATE_BROKEN,
};

struct redis_connection {
    struct event_base *base;
    const struct redis_address *address;
    const struct string_list *channels;
    const struct redis_connection_hooks *hooks;
    void *context;

    enum redis_state state;
    redisAsyncContext *commands, *subscriber;
    size_t unanswered;
    size_t subscriptions_left;
    int silent_checks;
    struct redis_server server;
    char digests[SCRIPT_COUNT][DIGEST_SIZE];
    size_t scripts_loaded;

    struct offload *resolver;
    char numeric_host[NI_MAXHOST];
    int resolver_failure;
    unsigned attempts;

    struct error reason;
    bool fatal;
    int64_t retry_ms;
    struct trigger *close_broken, *retry, *watch;
};

struct redis_command {
    redis_reply_fn *on_reply;
    void *context;
};

PRINTF_LIKE(2, 3) static void fail(struct redis_connection *conn, const char *format, ...)
{
    if (conn->state == STATE_BROKEN || conn->state == STATE_WAITING)
        return;
    char reason[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    error_set(&conn->reason, EHOSTUNREACH, "cannot %s Redis at %s: %s", conn->fatal ? "use" : "reach",
              conn->address->label, reason);
    conn->state = STATE_BROKEN;
    trigger_soon(conn->close_broken);
}

void redis_connection_reset(struct redis_connection *conn, const char *reason)
{
    fail(conn, "%s", reason);
}

static void close_sockets(struct redis_connection *conn)
{
    if (conn->commands)
        redisAsyncFree(TAKE_PTR(conn->commands));
    if (conn->subscriber)
        redisAsyncFree(TAKE_PTR(conn->subscriber));
}

static void close_broken(void *context)
{
    struct redis_connection *conn = context;
    close_sockets(conn);
    conn->state = STATE_WAITING;
    trigger_after(conn->retry, conn->retry_ms);
    conn->retry_ms = MIN(2 * conn->retry_ms, LONGEST_RETRY_MS);
    conn->hooks->down(conn->context, &conn->reason, TAKE_AND_LEAVE(conn->fatal, false));
}

/* hiredis frees the context after this, whether it had connected or not. */
static void on_closed(const redisAsyncContext *socket, UNUSED int status)
{
    struct redis_connection *conn = socket->data;
    if (socket == conn->commands)
        conn->commands = NULL;
    if (socket == conn->subscriber)
        conn->subscriber = NULL;
    fail(conn, "%s", socket->err ? socket->errstr : "the connection was closed");
}

static void on_connected(const redisAsyncContext *socket, int status)
{
    if (status != REDIS_OK)
        on_closed(socket, status);
}

static void on_command_reply(redisAsyncContext *socket, void *reply, void *context)
{
    AUTO_FREE struct redis_command *call = context;
    struct redis_connection *conn = socket->data;
    conn->unanswered--;
    conn->silent_checks = 0;
    if (!reply)
        fail(conn, "%s", socket->err ? socket->errstr : "the connection was closed");
    call->on_reply(call->context, conn->state == STATE_BROKEN ? NULL : reply);
}

static void send_command(struct redis_connection *conn, redisAsyncContext *socket,
                         const struct resp_arg *args, redis_reply_fn *on_reply, void *context)
{
    AUTO_RESP struct resp_array command = {0};
    AUTO_BUFFER struct buffer wire = {0};
    resp_add(&command, args);
    resp_encode(&command, &wire);
    alloc_require(!wire.failed);
    struct redis_command *call = NEW(struct redis_command);
    *call = (struct redis_command){on_reply, context};
    conn->unanswered++;

    /* hiredis refuses only while a socket is closing, and no command is sent once either has broken. */
    alloc_require(redisAsyncFormattedCommand(socket, on_command_reply, call, wire.data, wire.size) ==
                  REDIS_OK);
}

#define SEND(conn, socket, on_reply, ...) send_command(conn, socket, ARGS(__VA_ARGS__), on_reply, conn)

bool redis_connection_is_up(const struct redis_connection *conn)
{
    return conn->state == STATE_UP;
}

void redis_connection_call(struct redis_connection *conn, enum script script, const struct resp_array *args,
                           redis_reply_fn *on_reply, void *context)
{
    send_command(conn, conn->commands,
                 ARGS(ARG_TEXT("EVALSHA"), ARG_TEXT(conn->digests[script]), ARG_NUMBER(0), ARG_ALL(args)),
                 on_reply, context);
}

static void come_up_if_ready(struct redis_connection *conn)
{
    if (conn->state != STATE_HANDSHAKE || conn->unanswered > 0 || conn->subscriptions_left > 0)
        return;
    conn->state = STATE_UP;
    conn->hooks->up(conn->context, &conn->server);
}

static bool check_reply(struct redis_connection *conn, const redisReply *reply)
{
    if (reply && reply->type == REDIS_REPLY_ERROR)
        fail(conn, "%s", reply_string(reply));
    return conn->state != STATE_BROKEN;
}

static void on_accepted(void *context, const redisReply *reply)
{
    if (check_reply(context, reply))
        come_up_if_ready(context);
}

static void read_info_field(const char *info, const char *name, char *value, size_t size)
{
    const char *at = strstr(info, name);
    at = at ? at + strlen(name) : "";
    snprintf(value, size, "%.*s", (int)strcspn(at, "\r\n"), at);
}

/* No key has a time to live, so only the allkeys policies can drop one. */
static void on_info(void *context, const redisReply *reply)
{
    struct redis_connection *conn = context;
    if (!check_reply(conn, reply))
        return;
    char policy[64];
    read_info_field(reply_string(reply), "\nrun_id:", conn->server.run_id, sizeof conn->server.run_id);
    conn->server.keeps_log = strstr(reply_string(reply), "\naof_enabled:1") != NULL;
    read_info_field(reply_string(reply), "\nmaxmemory_policy:", policy, sizeof policy);
    conn->fatal = strncmp(policy, "allkeys", strlen("allkeys")) == 0;
    if (conn->fatal)
        fail(conn, "its maxmemory-policy is %s, which could evict jobs and leases; set it to noeviction",
             policy);
    come_up_if_ready(conn);
}

static void on_script_loaded(void *context, const redisReply *reply)
{
    struct redis_connection *conn = context;
    if (!check_reply(conn, reply))
        return;
    snprintf(conn->digests[conn->scripts_loaded++], DIGEST_SIZE, "%s", reply_string(reply));
    come_up_if_ready(conn);
}

static void on_published(redisAsyncContext *socket, void *reply, UNUSED void *context)
{
    struct redis_connection *conn = socket->data;
    const char *kind = reply_text(reply, 0);
    if (!reply || !check_reply(conn, reply))
        return;
    if (strcmp(kind, "message") == 0 && conn->state == STATE_UP && conn->hooks->message) {
        conn->hooks->message(conn->context, reply_text(reply, 2));
    } else if (strcmp(kind, "subscribe") == 0) {
        conn->subscriptions_left--;
        come_up_if_ready(conn);
    }
}

/* hiredis 0.14 takes an error on a subscribed socket for its end, so SUBSCRIBE waits for a PING's reply. */
static void on_subscriber_ready(void *context, const redisReply *reply)
{
    struct redis_connection *conn = context;
    for (size_t i = 0; i < conn->channels->count && check_reply(conn, reply); i++)
        redisAsyncCommand(conn->subscriber, on_published, NULL, "SUBSCRIBE %s", conn->channels->items[i]);
}

static redisAsyncContext *open_socket(struct redis_connection *conn)
{
    const struct redis_address *address = conn->address;
    redisAsyncContext *socket = alloc_checked(redisAsyncConnect(conn->numeric_host, address->port));
    if (socket->err || (address->tls && !redis_tls_start(address, &socket->c))) {
        fail(conn, "%s", socket->c.errstr);
        redisAsyncFree(socket);
        return NULL;
    }
    socket->data = conn;
    fcntl(socket->c.fd, F_SETFD, FD_CLOEXEC);
    redisEnableKeepAlive(&socket->c);
    redisLibeventAttach(socket, conn->base);
    redisAsyncSetConnectCallback(socket, on_connected);
    redisAsyncSetDisconnectCallback(socket, on_closed);
    if (address->password && address->user)
        SEND(conn, socket, on_accepted, ARG_TEXT("AUTH"), ARG_TEXT(address->user),
             ARG_TEXT(address->password));
    else if (address->password)
        SEND(conn, socket, on_accepted, ARG_TEXT("AUTH"), ARG_TEXT(address->password));
    return socket;
}

static void start_handshake(struct redis_connection *conn)
{
    conn->state = STATE_HANDSHAKE;
    conn->scripts_loaded = 0;
    conn->silent_checks = 0;
    conn->subscriptions_left = conn->channels->count;
    if (!(conn->commands = open_socket(conn)) || !(conn->subscriber = open_socket(conn)))
        return;

    if (conn->address->database != 0)
        SEND(conn, conn->commands, on_accepted, ARG_TEXT("SELECT"), ARG_NUMBER(conn->address->database));
    SEND(conn, conn->commands, on_info, ARG_TEXT("INFO"));
    for (int script = 0; script < SCRIPT_COUNT; script++) {
        AUTO_BUFFER struct buffer source = {0};
        script_source(script, &source);
        alloc_require(!source.failed);
        SEND(conn, conn->commands, on_script_loaded, ARG_TEXT("SCRIPT"), ARG_TEXT("LOAD"),
             ARG_TEXT(source.data));
    }
    SEND(conn, conn->subscriber, on_subscriber_ready, ARG_TEXT("PING"));
}

/* Runs on a thread. Each attempt takes the name's next address, since localhost may have two. */
static void resolve(void *context)
{
    struct redis_connection *conn = context;
    struct addrinfo *found;
    conn->resolver_failure =
        getaddrinfo(conn->address->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (conn->resolver_failure)
        return;
    const struct addrinfo *chosen = found;
    for (unsigned skip = conn->attempts++ % 1024; skip > 0; skip--)
        chosen = chosen->ai_next ? chosen->ai_next : found;
    conn->resolver_failure = getnameinfo(chosen->ai_addr, chosen->ai_addrlen, conn->numeric_host,
                                         sizeof conn->numeric_host, NULL, 0, NI_NUMERICHOST);
    freeaddrinfo(found);
}

static void on_resolved(void *context)
{
    struct redis_connection *conn = context;
    if (conn->resolver_failure)
        fail(conn, "%s", gai_strerror(conn->resolver_failure));
    else
        start_handshake(conn);
}

static void start_connecting(void *context)
{
    struct redis_connection *conn = context;
    conn->state = STATE_RESOLVING;
    if (!offload_start(conn->resolver))
        fail(conn, "no thread to look up its name");
}

/* Counts checks rather than time, so that a process that was itself frozen does not blame Redis. */
static void watch_for_silence(void *context)
{
    struct redis_connection *conn = context;
    bool expects_reply = conn->state == STATE_HANDSHAKE || (conn->state == STATE_UP && conn->unanswered > 0);
    conn->silent_checks = expects_reply ? conn->silent_checks + 1 : 0;
    if (conn->silent_checks > SILENCE_MS / WATCH_MS)
        fail(conn, "no answer for %d seconds", SILENCE_MS / 1000);
    else if (conn->state == STATE_UP)
        conn->retry_ms = FIRST_RETRY_MS;
}

struct redis_connection *redis_connection_new(struct event_base *base, const struct redis_address *address,
                                              const struct string_list *channels,
                                              const struct redis_connection_hooks *hooks, void *context)
{
    struct redis_connection *conn = NEW(struct redis_connection);
    *conn = (struct redis_connection){
        .base = base,
        .address = address,
        .channels = channels,
        .hooks = hooks,
        .context = context,
        .resolver = offload_new(base, resolve, on_resolved, conn),
        .retry_ms = FIRST_RETRY_MS,
        .close_broken = trigger_new(base, close_broken, conn),
        .retry = trigger_new(base, start_connecting, conn),
        .watch = trigger_new_periodic(base, WATCH_MS, watch_for_silence, conn),
    };
    trigger_soon(conn->retry);
    return conn;
}

void redis_connection_destroy(struct redis_connection *conn)
{
    conn->state = STATE_BROKEN;
    close_sockets(conn);
    offload_destroy(conn->resolver);
    trigger_destroy(conn->close_broken);
    trigger_destroy(conn->retry);
    trigger_destroy(conn->watch);
    free(conn);
}
