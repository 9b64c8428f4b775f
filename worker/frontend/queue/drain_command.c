#include "worker/frontend/queue/drain_command.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/redis/connection.h"
#include "worker/frontend/queue/drain_socket.h"

#include <inttypes.h>

enum {
    FAILOVER_WAIT_MS = 15000,
};

struct drain_request {
    const struct settings *settings;
    const char *id;
    struct event_base *base;
    struct redis_address address;
    struct redis_connection *connection;
    double give_up_at_ms;
    int64_t sessions;
    struct error failure;
};

static void on_reply(void *context, const redisReply *reply)
{
    struct drain_request *drain = context;
    if (!reply)
        return; /* on_down() gets the reason */
    const redisReply *workers = reply_at(reply, 2);
    const char *server = redis_connection_label(drain->connection);
    if (reply->type == REDIS_REPLY_ERROR)
        error_set(&drain->failure, EIO, "Redis at %s: %s", server, reply->str);
    else if (!workers)
        error_set(&drain->failure, EPROTO,
                  "Redis at %s holds namespace %s in a format that this release cannot read", server,
                  drain->settings->namespace);
    else if (reply_count(workers) == 0)
        error_set(&drain->failure, ENOENT, "namespace %s has no worker '%.100s'; `sandq status` lists them",
                  drain->settings->namespace, drain->id);
    for (size_t i = 0; i < reply_count(workers); i++)
        drain->sessions += reply_number(workers, i);
    event_base_loopbreak(drain->base);
}

/* The command is not a member of the cluster, so the three arguments of the fence are empty. */
static void on_up(void *context, UNUSED const struct redis_server *server)
{
    struct drain_request *drain = context;
    AUTO_RESP struct resp_array args = {0};
    resp_add(&args, ARGS(ARG_TEXT(drain->address.prefix), ARG_TEXT(""), ARG_TEXT(""), ARG_TEXT(""),
                         ARG_TEXT(drain->id), ARG_NUMBER(drain->settings->deadline_ms)));
    redis_connection_call(drain->connection, SCRIPT_drain, &args, on_reply, drain);
}

static void on_down(void *context, const struct error *reason, UNUSED bool fatal)
{
    struct drain_request *drain = context;
    if (reason->number == EAGAIN && clock_monotonic_ms() < drain->give_up_at_ms)
        return;
    drain->failure = *reason;
    event_base_loopbreak(drain->base);
}

int drain_and_wait_command(const struct settings *settings)
{
    struct error error;
    if (drain_socket_request(settings->state_dir, settings->deadline_ms, &error) == 0)
        return EXIT_SUCCESS;
    fprintf(stderr, "sandq-worker: %s\n", error.message);
    return EXIT_FAILURE;
}

int drain_command(const struct settings *settings, const char *id)
{
    static const struct redis_connection_hooks hooks = {.up = on_up, .down = on_down};
    AUTO_STRING_LIST struct string_list channels = {0};
    CLEANUP(event_base_free_at) struct event_base *base = loop_new();
    struct drain_request drain = {.settings = settings, .id = id, .base = base};
    if (redis_address_of(settings, &drain.address, &drain.failure) == 0) {
        drain.give_up_at_ms = clock_monotonic_ms() + FAILOVER_WAIT_MS;
        string_list_take(&channels, alloc_printf("%swake:nobody", drain.address.prefix));
        drain.connection = redis_connection_new(base, &drain.address, &channels, &hooks, &drain);
        event_base_dispatch(base);
        redis_connection_destroy(drain.connection);
    }
    redis_address_release(&drain.address);

    if (drain.failure.number) {
        fprintf(stderr, "sandq-worker: %s\n", drain.failure.message);
        return EXIT_FAILURE;
    }
    if (drain.sessions == 0)
        printf("%s takes nothing new, and stops once its running jobs are done\n", id);
    else
        printf("%s takes nothing new, and stops once its sessions (%" PRId64 ") have ended, or in %" PRId64
               " ms\n",
               id, drain.sessions, settings->deadline_ms);
    return EXIT_SUCCESS;
}
