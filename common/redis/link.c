/*
 *   CLOSED -> RESOLVING -> OPEN
 *      ^__________|_________|__> BROKEN
 *
 * hiredis frees a context from within its own callbacks, and calls every pending callback while it does. So a
 * fault only marks the link as broken, and the loop closes it afterwards.
 */
#include "common/redis/link.h"

#include "common/alloc/alloc.h"
#include "common/loop/offload.h"
#include "common/redis/tls.h"

#include <fcntl.h>
#include <hiredis/adapters/libevent.h>
#include <hiredis/async.h>
#include <netdb.h>

enum {
    SILENCE_MS = 3000,
    WATCH_MS = 500,
};

enum link_state {
    LINK_CLOSED,
    LINK_RESOLVING,
    LINK_OPEN,
    LINK_BROKEN,
};

/* The resolver's thread owns this while it runs. */
struct name_lookup {
    char host[REDIS_HOST_SIZE], numeric_host[REDIS_HOST_SIZE];
    int failure;
    unsigned attempts;
};

struct redis_link {
    struct event_base *base;
    const struct redis_address *address;
    const struct redis_link_hooks *hooks;
    void *context;

    enum link_state state;
    struct redis_endpoint endpoint;
    char numeric_host[REDIS_HOST_SIZE];
    const struct redis_login *login;
    redisAsyncContext *socket;
    const char *const *channels;
    size_t unanswered, subscriptions_left;
    int silent_checks;

    struct offload *resolver;
    struct name_lookup lookup;

    struct error reason;
    struct trigger *close_broken, *watch;
};

struct redis_command {
    redis_reply_fn *on_reply;
    void *context;
};

void redis_link_fail(struct redis_link *link, int number, const char *format, ...)
{
    if (link->state == LINK_BROKEN || link->state == LINK_CLOSED)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(link->reason.message, sizeof link->reason.message, format, arguments);
    va_end(arguments);
    link->reason.number = number;
    link->state = LINK_BROKEN;
    trigger_soon(link->close_broken);
}

/* The error for an unknown command repeats its arguments, which may be a password. */
static int size_without_arguments(const char *error)
{
    const char *arguments = strstr(error, ", with args beginning with");
    return (int)(arguments ? (size_t)(arguments - error) : strlen(error));
}

void redis_link_fail_with(struct redis_link *link, const char *error)
{
    bool is_denied = text_starts_with(error, "NOAUTH") || text_starts_with(error, "NOPERM");
    redis_link_fail(link, is_denied ? EACCES : EHOSTUNREACH, "%.*s", size_without_arguments(error), error);
}

void redis_link_close(struct redis_link *link)
{
    link->state = LINK_BROKEN;
    if (link->socket)
        redisAsyncFree(TAKE_PTR(link->socket));
    trigger_cancel(link->close_broken);
    trigger_cancel(link->watch);
    link->state = LINK_CLOSED;
}

static void close_broken(void *context)
{
    struct redis_link *link = context;
    const struct error reason = link->reason;
    redis_link_close(link);
    link->hooks->closed(link->context, &reason);
}

static void note_end(struct redis_link *link, const redisAsyncContext *socket)
{
    redis_link_fail(link, EHOSTUNREACH, "%s", socket->err ? socket->errstr : "the connection was closed");
}

/* hiredis frees the context after this, whether it had connected or not. */
static void on_closed(const redisAsyncContext *socket, UNUSED int status)
{
    struct redis_link *link = socket->data;
    link->socket = NULL;
    note_end(link, socket);
}

static void on_connected(const redisAsyncContext *socket, int status)
{
    if (status != REDIS_OK)
        on_closed(socket, status);
}

static bool is_error(const redisReply *reply)
{
    return reply && reply->type == REDIS_REPLY_ERROR;
}

static void on_login_reply(void *context, const redisReply *reply)
{
    if (is_error(reply))
        redis_link_fail(context, EACCES, "%.*s", size_without_arguments(reply->str), reply->str);
}

static void on_command_reply(redisAsyncContext *socket, void *reply, void *context)
{
    AUTO_FREE struct redis_command *command = context;
    struct redis_link *link = socket->data;
    link->unanswered--;
    link->silent_checks = 0;
    if (!reply)
        note_end(link, socket);
    else if (is_error(reply) && link->state == LINK_OPEN && link->hooks->refused &&
             command->on_reply != on_login_reply)
        link->hooks->refused(link->context, reply_string(reply));
    command->on_reply(command->context, link->state == LINK_OPEN ? reply : NULL);
}

void redis_link_send(struct redis_link *link, const struct resp_arg *args, redis_reply_fn *on_reply,
                     void *context)
{
    if (link->state != LINK_OPEN) {
        on_reply(context, NULL);
        return;
    }
    AUTO_RESP struct resp_array words = {0};
    AUTO_BUFFER struct buffer wire = {0};
    resp_add(&words, args);
    resp_encode(&words, &wire);
    alloc_require(!wire.failed);
    struct redis_command *command = NEW(struct redis_command);
    *command = (struct redis_command){on_reply, context};
    link->unanswered++;

    /* hiredis refuses only while a socket is closing, and the link is no longer open by then. */
    alloc_require(redisAsyncFormattedCommand(link->socket, on_command_reply, command, wire.data, wire.size) ==
                  REDIS_OK);
}

static void on_published(redisAsyncContext *socket, void *reply, UNUSED void *context)
{
    struct redis_link *link = socket->data;
    const char *kind = reply_text(reply, 0);
    if (link->state != LINK_OPEN)
        return;
    if (is_error(reply))
        redis_link_fail_with(link, reply_string(reply));
    else if (strcmp(kind, "message") == 0 && link->hooks->message)
        link->hooks->message(link->context, reply_text(reply, 2));
    else if (strcmp(kind, "subscribe") == 0 && --link->subscriptions_left == 0 && link->hooks->subscribed)
        link->hooks->subscribed(link->context);
}

/* hiredis 0.14 takes an error on a subscribed socket for its end, so SUBSCRIBE waits for a PING's reply. */
static void on_ready_to_subscribe(void *context, const redisReply *reply)
{
    struct redis_link *link = context;
    if (is_error(reply))
        redis_link_fail_with(link, reply->str);
    for (const char *const *channel = link->channels; *channel && link->state == LINK_OPEN; channel++) {
        link->subscriptions_left++;
        redisAsyncCommand(link->socket, on_published, NULL, "SUBSCRIBE %s", *channel);
    }
}

void redis_link_subscribe(struct redis_link *link, const char *const *channels)
{
    link->channels = channels;
    redis_link_send(link, ARGS(ARG_TEXT("PING")), on_ready_to_subscribe, link);
}

/* Counts checks rather than time, so that a process that was itself frozen does not blame the server. */
static void watch_for_silence(void *context)
{
    struct redis_link *link = context;
    link->silent_checks = link->unanswered + link->subscriptions_left > 0 ? link->silent_checks + 1 : 0;
    if (link->silent_checks > SILENCE_MS / WATCH_MS)
        redis_link_fail(link, EHOSTUNREACH, "no answer for %d seconds", SILENCE_MS / 1000);
    else
        trigger_after(link->watch, WATCH_MS);
}

static void log_in(struct redis_link *link)
{
    const struct redis_login *login = link->login;
    if (login && login->password && login->user)
        redis_link_send(link, ARGS(ARG_TEXT("AUTH"), ARG_TEXT(login->user), ARG_TEXT(login->password)),
                        on_login_reply, link);
    else if (login && login->password)
        redis_link_send(link, ARGS(ARG_TEXT("AUTH"), ARG_TEXT(login->password)), on_login_reply, link);
}

static void open_socket(struct redis_link *link, const char numeric_host[REDIS_HOST_SIZE])
{
    memcpy(link->numeric_host, numeric_host, REDIS_HOST_SIZE);
    link->state = LINK_OPEN;
    link->subscriptions_left = 0;
    link->silent_checks = 0;
    redisAsyncContext *socket = alloc_checked(redisAsyncConnect(numeric_host, link->endpoint.port));
    if (socket->err ||
        (link->address->tls && !redis_tls_start(link->address, link->endpoint.host, &socket->c))) {
        redis_link_fail(link, EHOSTUNREACH, "%s", socket->c.errstr);
        redisAsyncFree(socket);
        return;
    }
    link->socket = socket;
    socket->data = link;
    fcntl(socket->c.fd, F_SETFD, FD_CLOEXEC);
    redisEnableKeepAlive(&socket->c);
    redisLibeventAttach(socket, link->base);
    redisAsyncSetConnectCallback(socket, on_connected);
    redisAsyncSetDisconnectCallback(socket, on_closed);
    trigger_after(link->watch, WATCH_MS);
    log_in(link);
    link->hooks->opened(link->context);
}

/* Runs on a thread. Each attempt takes the name's next address, since localhost may have two. */
static void resolve(void *context)
{
    struct name_lookup *lookup = &((struct redis_link *)context)->lookup;
    struct addrinfo *found;
    lookup->failure = getaddrinfo(lookup->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (lookup->failure)
        return;
    const struct addrinfo *chosen = found;
    for (unsigned skip = lookup->attempts++ % 1024; skip > 0; skip--)
        chosen = chosen->ai_next ? chosen->ai_next : found;
    lookup->failure = getnameinfo(chosen->ai_addr, chosen->ai_addrlen, lookup->numeric_host,
                                  sizeof lookup->numeric_host, NULL, 0, NI_NUMERICHOST);
    freeaddrinfo(found);
}

/* A look-up cannot be stopped, so one that an earlier opening began has to end first. */
static void start_resolving(struct redis_link *link)
{
    link->state = LINK_RESOLVING;
    if (offload_is_busy(link->resolver))
        return;
    memcpy(link->lookup.host, link->endpoint.host, REDIS_HOST_SIZE);
    if (!offload_start(link->resolver))
        redis_link_fail(link, EHOSTUNREACH, "no thread to look up its name");
}

static void on_resolved(void *context)
{
    struct redis_link *link = context;
    if (link->state != LINK_RESOLVING)
        return;
    if (strcmp(link->lookup.host, link->endpoint.host) != 0)
        start_resolving(link);
    else if (link->lookup.failure)
        redis_link_fail(link, EHOSTUNREACH, "%s", gai_strerror(link->lookup.failure));
    else
        open_socket(link, link->lookup.numeric_host);
}

void redis_link_open(struct redis_link *link, const struct redis_endpoint *endpoint,
                     const struct redis_login *login)
{
    link->endpoint = *endpoint;
    link->login = login;
    if (redis_endpoint_is_numeric(endpoint))
        open_socket(link, link->endpoint.host);
    else
        start_resolving(link);
}

void redis_link_open_beside(struct redis_link *link, const struct redis_link *other)
{
    link->endpoint = other->endpoint;
    link->login = other->login;
    open_socket(link, other->numeric_host);
}

bool redis_link_is_open(const struct redis_link *link)
{
    return link->state == LINK_OPEN;
}

bool redis_link_is_closed(const struct redis_link *link)
{
    return link->state == LINK_CLOSED;
}

bool redis_link_leads_to(const struct redis_link *link, const struct redis_endpoint *endpoint)
{
    return redis_endpoint_equal(&link->endpoint, endpoint) ||
           (link->endpoint.port == endpoint->port && strcmp(link->numeric_host, endpoint->host) == 0);
}

struct redis_link *redis_link_new(struct event_base *base, const struct redis_address *address,
                                  const struct redis_link_hooks *hooks, void *context)
{
    struct redis_link *link = NEW(struct redis_link);
    *link = (struct redis_link){
        .base = base,
        .address = address,
        .hooks = hooks,
        .context = context,
        .resolver = offload_new(base, resolve, on_resolved, link),
        .close_broken = trigger_new(base, close_broken, link),
        .watch = trigger_new(base, watch_for_silence, link),
    };
    return link;
}

void redis_link_destroy(struct redis_link *link)
{
    if (!link)
        return;
    redis_link_close(link);
    offload_destroy(link->resolver);
    trigger_destroy(link->close_broken);
    trigger_destroy(link->watch);
    free(link);
}
