#include "worker/services/network/network.h"

#include "common/alloc/alloc.h"
#include "common/base/variable.h"
#include "common/log/log.h"
#include "common/redis/address.h"

enum {
    KAFKA_PORT = 9092,
    ENGINE_PORT = 2375,
    ENGINE_TLS_PORT = 2376,
};

DEFINE_CLEANUP(struct network *, network_close)

/* An address without a host, such as a Unix socket's, is skipped: the proxy cannot connect to it anyway. */
static void add_server(struct host_list *servers, const char *address, uint16_t usual_port)
{
    struct host_pattern server = {0};
    if (!address || !(strstr(address, "://") ? destination_of_url(address, &server.base)
                                             : destination_parse(slice_of(address), ANY_PORT, &server.base)))
        return;
    if (server.base.port == ANY_PORT)
        server.base.port = usual_port;
    host_list_add(servers, &server);
}

static void add_redis_servers(struct host_list *servers, const char *url)
{
    CLEANUP(redis_address_release) struct redis_address address = {0};
    struct error error;
    if (!url || redis_address_parse(url, &address, &error) < 0)
        return;
    for (size_t i = 0; i < address.seed_count; i++)
        add_server(servers, address.seeds[i].label, REDIS_PORT);
}

static void list_servers(const struct settings *settings, struct host_list *servers)
{
    AUTO_FREE char *brokers = alloc_string(settings->kafka ?: "");
    for (char *rest = brokers, *broker; (broker = strsep(&rest, ", "));)
        add_server(servers, broker, KAFKA_PORT);
    add_redis_servers(servers, settings->redis);
    add_server(servers, settings->engine, settings->engine_tls_dir ? ENGINE_TLS_PORT : ENGINE_PORT);
}

int network_open(struct event_base *base, const struct settings *settings, struct network **network,
                 struct error *error)
{
    CLEANUP(network_close_at) struct network *made = NEW(struct network);
    made->base = base;
    if (rules_parse(settings, &made->rules, error) < 0)
        return -error->number;

    /* The variable may be meant for other programs, so it does not keep a worker from starting. */
    struct error unusable;
    if (upstream_proxy_parse(variable_value("https_proxy") ?: getenv("HTTPS_PROXY"),
                             variable_value("no_proxy") ?: getenv("NO_PROXY"), &made->upstream,
                             &unusable) < 0)
        log_warning("sandboxes' traffic does not use https_proxy: %s", unusable.message);

    list_servers(settings, &made->servers);
    made->resolver = resolver_new(base, &made->servers);
    *network = TAKE_PTR(made);
    return 0;
}

void network_close(struct network *network)
{
    if (!network)
        return;
    resolver_destroy(network->resolver);
    upstream_proxy_release(&network->upstream);
    host_list_release(&network->servers);
    rules_release(&network->rules);
    free(network);
}

struct resolver *network_resolver(const struct network *network)
{
    return network->resolver;
}

bool network_permits(const struct network *network, const json_t *wanted, struct problem *problem)
{
    CLEANUP(grant_release) struct grant grant = {0};
    return grant_parse(wanted, &grant, problem) && rules_permit(&network->rules, &grant, problem);
}
