/*
 *   WAITING -> RESOLVING -> GREETING -> UP
 *      ^___________|___________|________|__> BROKEN
 *
 * hiredis frees a context from within its own callbacks, and calls every pending callback while it does. So a
 * fault only marks the link as broken, and the clearing up follows from the loop.
 */
#include "common/redis/link.h"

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

enum link_state {
    LINK_WAITING,
    LINK_RESOLVING,
    LINK_GREETING,
    LINK_UP,
    LINK_BROKEN,
};

struct link {
    struct event_base *base;
    const struct redis_address *address;
    const struct string_list *channels;
    const struct link_hooks *hooks;
    void *context;

    enum link_state state;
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
    struct trigger *clear_up, *retry, *watch;
};

struct call {
    link_reply_fn *on_reply;
    void *context;
};

PRINTF_LIKE(2, 3) static void fail(struct link *link, const char *format, ...)
{
    if (link->state == LINK_BROKEN || link->state == LINK_WAITING)
        return;
    char reason[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    error_set(&link->reason, EHOSTUNREACH, "cannot %s Redis at %s: %s", link->fatal ? "use" : "reach",
              link->address->label, reason);
    link->state = LINK_BROKEN;
    trigger_soon(link->clear_up);
}

void link_reset(struct link *link, const char *reason)
{
    fail(link, "%s", reason);
}

static void close_connections(struct link *link)
{
    if (link->commands)
        redisAsyncFree(TAKE_PTR(link->commands));
    if (link->subscriber)
        redisAsyncFree(TAKE_PTR(link->subscriber));
}

static void clear_up(void *context)
{
    struct link *link = context;
    close_connections(link);
    link->state = LINK_WAITING;
    trigger_after(link->retry, link->retry_ms);
    link->retry_ms = MIN(2 * link->retry_ms, LONGEST_RETRY_MS);
    link->hooks->down(link->context, &link->reason, TAKE_AND_LEAVE(link->fatal, false));
}

/* hiredis frees the context after this, whether it had connected or not. */
static void on_closed(const redisAsyncContext *connection, UNUSED int status)
{
    struct link *link = connection->data;
    if (connection == link->commands)
        link->commands = NULL;
    if (connection == link->subscriber)
        link->subscriber = NULL;
    fail(link, "%s", connection->err ? connection->errstr : "the connection was closed");
}

static void on_connected(const redisAsyncContext *connection, int status)
{
    if (status != REDIS_OK)
        on_closed(connection, status);
}

static void on_answer(redisAsyncContext *connection, void *reply, void *context)
{
    AUTO_FREE struct call *call = context;
    struct link *link = connection->data;
    link->unanswered--;
    link->silent_checks = 0;
    if (!reply)
        fail(link, "%s", connection->err ? connection->errstr : "the connection was closed");
    call->on_reply(call->context, link->state == LINK_BROKEN ? NULL : reply);
}

static void send_command(struct link *link, redisAsyncContext *connection, const struct command *command,
                         link_reply_fn *on_reply, void *context)
{
    AUTO_BUFFER struct buffer wire = {0};
    command_encode(command, &wire);
    alloc_require(!wire.failed);
    struct call *call = NEW(struct call);
    *call = (struct call){on_reply, context};
    link->unanswered++;

    /* It refuses only on a connection that is closing, and no command is sent once the link has broken. */
    alloc_require(redisAsyncFormattedCommand(connection, on_answer, call, wire.data, wire.size) == REDIS_OK);
}

static void send_words(struct link *link, redisAsyncContext *connection, const char *const *words,
                       size_t count, link_reply_fn *on_reply)
{
    AUTO_COMMAND struct command command = {0};
    for (size_t i = 0; i < count; i++)
        if (words[i])
            command_add_text(&command, words[i]);
    send_command(link, connection, &command, on_reply, link);
}

#define SEND(link, connection, on_reply, ...)                                                               \
    send_words(link, connection, (const char *[]){__VA_ARGS__}, LENGTH_OF(((const char *[]){__VA_ARGS__})), \
               on_reply)

bool link_is_up(const struct link *link)
{
    return link->state == LINK_UP;
}

void link_call(struct link *link, enum script script, const struct command *arguments,
               link_reply_fn *on_reply, void *context)
{
    AUTO_COMMAND struct command command = {0};
    command_add_text(&command, "EVALSHA");
    command_add_text(&command, link->digests[script]);
    command_add_number(&command, 0);
    command_add_all(&command, arguments);
    send_command(link, link->commands, &command, on_reply, context);
}

static void come_up_if_greeted(struct link *link)
{
    if (link->state != LINK_GREETING || link->unanswered > 0 || link->subscriptions_left > 0)
        return;
    link->state = LINK_UP;
    link->hooks->up(link->context, &link->server);
}

static bool is_good(struct link *link, const redisReply *reply)
{
    if (reply && reply->type == REDIS_REPLY_ERROR)
        fail(link, "%s", reply_text(reply));
    return link->state != LINK_BROKEN;
}

static void on_accepted(void *context, const redisReply *reply)
{
    if (is_good(context, reply))
        come_up_if_greeted(context);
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
    struct link *link = context;
    if (!is_good(link, reply))
        return;
    char policy[64];
    read_info_field(reply_text(reply), "\nrun_id:", link->server.run_id, sizeof link->server.run_id);
    link->server.keeps_log = strstr(reply_text(reply), "\naof_enabled:1") != NULL;
    read_info_field(reply_text(reply), "\nmaxmemory_policy:", policy, sizeof policy);
    link->fatal = strncmp(policy, "allkeys", strlen("allkeys")) == 0;
    if (link->fatal)
        fail(link, "its maxmemory-policy is %s, which could evict jobs and leases; set it to noeviction",
             policy);
    come_up_if_greeted(link);
}

static void on_script_loaded(void *context, const redisReply *reply)
{
    struct link *link = context;
    if (!is_good(link, reply))
        return;
    snprintf(link->digests[link->scripts_loaded++], DIGEST_SIZE, "%s", reply_text(reply));
    come_up_if_greeted(link);
}

static void on_published(redisAsyncContext *connection, void *reply, UNUSED void *context)
{
    struct link *link = connection->data;
    const char *kind = reply_text(reply_at(reply, 0));
    if (!reply || !is_good(link, reply))
        return;
    if (strcmp(kind, "message") == 0 && link->state == LINK_UP) {
        link->hooks->message(link->context, reply_text(reply_at(reply, 2)));
    } else if (strcmp(kind, "subscribe") == 0) {
        link->subscriptions_left--;
        come_up_if_greeted(link);
    }
}

/* hiredis 0.14 mistakes an error on a subscribing connection for its end, so this waits for the PING. */
static void on_subscriber_ready(void *context, const redisReply *reply)
{
    struct link *link = context;
    for (size_t i = 0; i < link->channels->count && is_good(link, reply); i++)
        redisAsyncCommand(link->subscriber, on_published, NULL, "SUBSCRIBE %s", link->channels->items[i]);
}

static redisAsyncContext *open_connection(struct link *link)
{
    const struct redis_address *address = link->address;
    redisAsyncContext *connection = alloc_checked(redisAsyncConnect(link->numeric_host, address->port));
    if (connection->err || (address->tls && !redis_tls_start(address->tls, address->host, &connection->c))) {
        fail(link, "%s", connection->c.errstr);
        redisAsyncFree(connection);
        return NULL;
    }
    connection->data = link;
    fcntl(connection->c.fd, F_SETFD, FD_CLOEXEC);
    redisEnableKeepAlive(&connection->c);
    redisLibeventAttach(connection, link->base);
    redisAsyncSetConnectCallback(connection, on_connected);
    redisAsyncSetDisconnectCallback(connection, on_closed);
    if (address->password)
        SEND(link, connection, on_accepted, "AUTH", address->user, address->password);
    return connection;
}

static void greet(struct link *link)
{
    link->state = LINK_GREETING;
    link->scripts_loaded = 0;
    link->silent_checks = 0;
    link->subscriptions_left = link->channels->count;
    if (!(link->commands = open_connection(link)) || !(link->subscriber = open_connection(link)))
        return;

    char database[16];
    snprintf(database, sizeof database, "%d", link->address->database);
    if (link->address->database != 0)
        SEND(link, link->commands, on_accepted, "SELECT", database);
    SEND(link, link->commands, on_info, "INFO");
    for (int script = 0; script < SCRIPT_COUNT; script++) {
        AUTO_BUFFER struct buffer source = {0};
        script_source(script, &source);
        alloc_require(!source.failed);
        SEND(link, link->commands, on_script_loaded, "SCRIPT", "LOAD", source.data);
    }
    SEND(link, link->subscriber, on_subscriber_ready, "PING");
}

/* On the resolver's thread. Each attempt takes the name's next address, as localhost may have two. */
static void resolve(void *context)
{
    struct link *link = context;
    struct addrinfo *found;
    link->resolver_failure =
        getaddrinfo(link->address->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (link->resolver_failure)
        return;
    const struct addrinfo *chosen = found;
    for (unsigned skip = link->attempts++ % 1024; skip > 0; skip--)
        chosen = chosen->ai_next ? chosen->ai_next : found;
    link->resolver_failure = getnameinfo(chosen->ai_addr, chosen->ai_addrlen, link->numeric_host,
                                         sizeof link->numeric_host, NULL, 0, NI_NUMERICHOST);
    freeaddrinfo(found);
}

static void on_resolved(void *context)
{
    struct link *link = context;
    if (link->resolver_failure)
        fail(link, "%s", gai_strerror(link->resolver_failure));
    else
        greet(link);
}

static void start_connecting(void *context)
{
    struct link *link = context;
    link->state = LINK_RESOLVING;
    if (!offload_start(link->resolver))
        fail(link, "no thread to look up its name");
}

/* Counts checks rather than time, so that a process that was itself frozen does not blame Redis. */
static void watch_for_silence(void *context)
{
    struct link *link = context;
    bool expects_answer = link->state == LINK_GREETING || (link->state == LINK_UP && link->unanswered > 0);
    link->silent_checks = expects_answer ? link->silent_checks + 1 : 0;
    if (link->silent_checks > SILENCE_MS / WATCH_MS)
        fail(link, "no answer for %d seconds", SILENCE_MS / 1000);
    else if (link->state == LINK_UP)
        link->retry_ms = FIRST_RETRY_MS;
}

struct link *link_new(struct event_base *base, const struct redis_address *address,
                      const struct string_list *channels, const struct link_hooks *hooks, void *context)
{
    struct link *link = NEW(struct link);
    *link = (struct link){
        .base = base,
        .address = address,
        .channels = channels,
        .hooks = hooks,
        .context = context,
        .resolver = offload_new(base, resolve, on_resolved, link),
        .retry_ms = FIRST_RETRY_MS,
        .clear_up = trigger_new(base, clear_up, link),
        .retry = trigger_new(base, start_connecting, link),
        .watch = trigger_new_periodic(base, WATCH_MS, watch_for_silence, link),
    };
    trigger_soon(link->retry);
    return link;
}

void link_destroy(struct link *link)
{
    if (!link)
        return;
    link->state = LINK_BROKEN;
    close_connections(link);
    offload_destroy(link->resolver);
    trigger_destroy(link->clear_up);
    trigger_destroy(link->retry);
    trigger_destroy(link->watch);
    free(link);
}
