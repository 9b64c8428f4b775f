#include "common/redis/drain.h"

#include "common/alloc/alloc.h"
#include "common/redis/link.h"

struct order {
    const struct settings *settings;
    const char *id;
    struct event_base *base;
    struct redis_address address;
    struct link *link;
    int64_t sessions;
    struct error failure;
};

static void on_reply(void *context, const redisReply *reply)
{
    struct order *order = context;
    if (!reply)
        return; /* on_down() says why */
    const redisReply *workers = reply_at(reply, 2);
    if (reply->type == REDIS_REPLY_ERROR)
        error_set(&order->failure, EIO, "Redis at %s: %s", order->address.label, reply_text(reply));
    else if (!workers)
        error_set(&order->failure, EPROTO,
                  "Redis at %s holds namespace %s in a format that this release cannot read",
                  order->address.label, order->settings->namespace);
    else if (reply_count(workers) == 0)
        error_set(&order->failure, ENOENT, "namespace %s has no worker '%.100s'; `sandq status` lists them",
                  order->settings->namespace, order->id);
    for (size_t i = 0; i < reply_count(workers); i++)
        order->sessions += reply_number(reply_at(workers, i));
    event_base_loopbreak(order->base);
}

static void on_up(void *context, UNUSED const struct redis_server *server)
{
    struct order *order = context;
    AUTO_FREE char *prefix = alloc_printf("%s:", order->settings->namespace);
    AUTO_COMMAND struct command arguments = {0};
    const char *const words[] = {prefix, NULL, NULL, NULL, order->id}; /* the fence's three are empty */
    for (size_t i = 0; i < LENGTH_OF(words); i++)
        command_add_text(&arguments, words[i]);
    command_add_number(&arguments, order->settings->deadline_ms);
    link_call(order->link, SCRIPT_drain, &arguments, on_reply, order);
}

static void on_down(void *context, const struct error *reason, UNUSED bool fatal)
{
    struct order *order = context;
    order->failure = *reason;
    event_base_loopbreak(order->base);
}

static void ignore_message(UNUSED void *context, UNUSED const char *text)
{
}

int drain_order(const struct settings *settings, const char *id, int64_t *sessions, struct error *error)
{
    static const struct link_hooks hooks = {on_up, on_down, ignore_message};
    AUTO_STRING_LIST struct string_list channels = {0}; /* a link needs one */
    string_list_take(&channels, alloc_printf("%s:wake:nobody", settings->namespace));
    CLEANUP(event_base_free_at) struct event_base *base = loop_new();
    struct order order = {.settings = settings, .id = id, .base = base};
    if (redis_address_of(settings, &order.address, &order.failure) == 0) {
        order.link = link_new(base, &order.address, &channels, &hooks, &order);
        event_base_dispatch(base);
        link_destroy(order.link);
    }
    redis_address_release(&order.address);
    *error = order.failure;
    *sessions = order.sessions;
    return -error->number;
}
