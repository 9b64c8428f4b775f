#include "worker/services/network/resolver.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/loop/descriptors.h"
#include "common/loop/offload.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <sys/queue.h>

enum {
    MAX_THREADS_PER_OWNER = 8,
    PROTECTED_KEEP_MS = 10000,
    RETRY_MS = 100, /* when no thread could be started */
    MAX_SERVER_NAMES = 256,
};

struct lookup {
    struct resolver *resolver;
    TAILQ_ENTRY(lookup) link;
    const void *owner;
    lookup_done_fn *done; /* NULL once it is cancelled */
    void *context;
    struct offload *thread; /* NULL while it waits for one */

    /* The lookup's thread owns these while it runs. */
    char host[HOST_SIZE];
    struct lookup_result result;
    struct protected_addresses *protected; /* NULL unless this lookup refreshes them */
    struct host_list servers;              /* a copy for that refresh, since the resolver's list may grow */
};

TAILQ_HEAD(lookups, lookup);

struct resolver {
    struct event_base *base;
    struct host_list *servers;
    struct lookups waiting, running;
    struct trigger *starter;
    struct protected_addresses protected;
    double protected_due_ms;
};

static void resolve(const char *host, struct lookup_result *result)
{
    struct addrinfo *found;
    int failure = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    *result = (struct lookup_result){.failure = failure ? gai_strerror(failure) : NULL};
    if (failure)
        return;
    for (const struct addrinfo *each = found; each && result->count < MAX_ADDRESSES; each = each->ai_next)
        result->count += address_from_socket(each->ai_addr, &result->addresses[result->count]);
    freeaddrinfo(found);
}

static bool find_protected(const struct host_list *servers, struct protected_addresses *protected)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) < 0)
        return false;
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        struct protected_address own = {.server_port = ANY_PORT};
        if (address_from_socket(each->ifa_addr, &own.address))
            protected_addresses_add(protected, &own);
    }
    freeifaddrs(interfaces);

    for (size_t i = 0; i < servers->count; i++) {
        const struct destination *server = &servers->items[i].base;
        struct lookup_result result;
        resolve(server->host, &result);
        for (size_t j = 0; j < result.count; j++)
            protected_addresses_add(protected,
                                    &(struct protected_address){result.addresses[j], server->port});
    }
    return true;
}

static void work(void *context)
{
    struct lookup *lookup = context;
    if (!lookup->protected || find_protected(&lookup->servers, lookup->protected)) {
        resolve(lookup->host, &lookup->result);
        return;
    }
    lookup->result.failure = "the worker cannot list its own addresses";
    free(TAKE_PTR(lookup->protected));
}

static void lookup_free(struct lookups *list, struct lookup *lookup)
{
    TAILQ_REMOVE(list, lookup, link);
    offload_destroy(lookup->thread);
    free(lookup->protected);
    host_list_release(&lookup->servers);
    free(lookup);
}

static void on_worked(void *context)
{
    struct lookup *lookup = context;
    struct resolver *resolver = lookup->resolver;
    /* Earlier addresses stay, so that a server is still protected while its name fails to resolve. */
    if (lookup->protected) {
        for (size_t i = 0; i < lookup->protected->count; i++)
            protected_addresses_add(&resolver->protected, &lookup->protected->items[i]);
        if (lookup->servers.count == resolver->servers->count)
            resolver->protected_due_ms = clock_monotonic_ms() + PROTECTED_KEEP_MS;
    }
    if (lookup->done)
        lookup->done(lookup->context, &lookup->result);
    lookup_free(&resolver->running, lookup);
    trigger_soon(resolver->starter);
}

static bool may_start(const struct lookup *lookup)
{
    int64_t all = 0, same = 0;
    const struct lookup *other;
    TAILQ_FOREACH (other, &lookup->resolver->running, link) {
        all++;
        same += other->owner == lookup->owner;
    }
    return all < descriptor_share_size(SHARE_LOOKUPS) && same < MAX_THREADS_PER_OWNER;
}

static void start(struct lookup *lookup)
{
    struct resolver *resolver = lookup->resolver;
    if (!lookup->protected && clock_monotonic_ms() >= resolver->protected_due_ms) {
        lookup->protected = NEW(struct protected_addresses);
        for (size_t i = 0; i < resolver->servers->count; i++)
            host_list_add(&lookup->servers, &resolver->servers->items[i]);
    }
    lookup->thread = offload_new(resolver->base, work, on_worked, lookup);
    if (offload_start(lookup->thread)) {
        TAILQ_REMOVE(&resolver->waiting, lookup, link);
        TAILQ_INSERT_TAIL(&resolver->running, lookup, link);
    } else {
        offload_destroy(TAKE_PTR(lookup->thread));
        trigger_after(resolver->starter, RETRY_MS);
    }
}

static void start_waiting(void *context)
{
    struct resolver *resolver = context;
    for (struct lookup *lookup = TAILQ_FIRST(&resolver->waiting), *next; lookup; lookup = next) {
        next = TAILQ_NEXT(lookup, link);
        if (may_start(lookup))
            start(lookup);
    }
}

void resolver_protect(struct resolver *resolver, const char *host, uint16_t port)
{
    struct protected_address entry = {.server_port = port};
    struct host_pattern server = {0};
    if (address_parse(host, &entry.address)) {
        protected_addresses_add(&resolver->protected, &entry);
    } else if (destination_of(slice_of(host), port, &server.base) &&
               !host_list_matches(resolver->servers, &server.base) &&
               resolver->servers->count < MAX_SERVER_NAMES) {
        host_list_add(resolver->servers, &server);
        resolver->protected_due_ms = 0;
    }
}

struct resolver *resolver_new(struct event_base *base, struct host_list *servers)
{
    struct resolver *resolver = NEW(struct resolver);
    resolver->base = base;
    resolver->servers = servers;
    resolver->starter = trigger_new(base, start_waiting, resolver);
    TAILQ_INIT(&resolver->waiting);
    TAILQ_INIT(&resolver->running);
    return resolver;
}

static void free_all(struct lookups *list)
{
    for (struct lookup *lookup = TAILQ_FIRST(list), *next; lookup; lookup = next) {
        next = TAILQ_NEXT(lookup, link);
        lookup_free(list, lookup);
    }
}

void resolver_destroy(struct resolver *resolver)
{
    if (!resolver)
        return;
    free_all(&resolver->waiting);
    free_all(&resolver->running);
    trigger_destroy(resolver->starter);
    free(resolver);
}

const char *resolver_drop_refused(const struct resolver *resolver, const struct network_rules *rules,
                                  uint16_t port, struct lookup_result *result)
{
    const char *refused = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < result->count; i++) {
        const char *kind = rules_refuse_address(rules, &resolver->protected, &result->addresses[i], port);
        if (kind)
            refused = kind;
        else
            result->addresses[kept++] = result->addresses[i];
    }
    result->count = kept;
    return refused;
}

struct lookup *lookup_start(struct resolver *resolver, const char *host, const void *owner,
                            lookup_done_fn *done, void *context)
{
    struct lookup *lookup = NEW(struct lookup);
    *lookup = (struct lookup){.resolver = resolver, .owner = owner, .done = done, .context = context};
    snprintf(lookup->host, sizeof lookup->host, "%s", host);
    TAILQ_INSERT_TAIL(&resolver->waiting, lookup, link);
    trigger_soon(resolver->starter);
    return lookup;
}

void lookup_cancel(struct lookup *lookup)
{
    if (lookup && lookup->thread)
        lookup->done = NULL;
    else if (lookup)
        lookup_free(&lookup->resolver->waiting, lookup);
}
