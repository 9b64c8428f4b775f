#include "worker/frontend/queue/drain_command.h"

#include "common/alloc/alloc.h"
#include "common/redis/connection.h"

#include <inttypes.h>

struct drain_request {
    const struct settings *settings;
    const char *id;
    struct event_base *base;
    struct redis_address address;
    struct redis_connection *connection;
    int64_t sessions;
    struct error failure;
};

static void on_reply(void *context, const redisReply *reply)
{
    struct drain_request *drain = context;
    if (!reply)
        return; /* on_down() gets the reason */
    const redisReply *workers = reply_at(reply, 2);
    if (reply->type == REDIS_REPLY_ERROR)
        error_set(&drain->failure, EIO, "Redis at %s: %s", drain->address.label, reply->str);
    else if (!workers)
        error_set(&drain->failure, EPROTO,
                  "Redis at %s holds namespace %s in a format that this release cannot read",
                  drain->address.label, drain->settings->namespace);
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
    AUTO_FREE char *prefix = alloc_printf("%s:", drain->settings->namespace);
    AUTO_RESP struct resp_array args = {0};
    resp_add(&args, ARGS(ARG_TEXT(prefix), ARG_TEXT(""), ARG_TEXT(""), ARG_TEXT(""), ARG_TEXT(drain->id),
                         ARG_NUMBER(drain->settings->deadline_ms)));
    redis_connection_call(drain->connection, SCRIPT_drain, &args, on_reply, drain);
}

static void on_down(void *context, const struct error *reason, UNUSED bool fatal)
{
    struct drain_request *drain = context;
    drain->failure = *reason;
    event_base_loopbreak(drain->base);
}

int drain_command(const struct settings *settings, const char *id)
{
    static const struct redis_connection_hooks hooks = {.up = on_up, .down = on_down};
    AUTO_STRING_LIST struct string_list channels = {0};
    string_list_take(&channels, alloc_printf("%s:wake:nobody", settings->namespace));
    CLEANUP(event_base_free_at) struct event_base *base = loop_new();
    struct drain_request drain = {.settings = settings, .id = id, .base = base};
    if (redis_address_of(settings, &drain.address, &drain.failure) == 0) {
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
