#include "worker/services/network/resolver.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/loop/descriptors.h"
#include "common/loop/offload.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <sys/queue.h>

enum {
    MAX_THREADS_FOR_ONE = 8,
    LANDMARKS_KEEP_MS = 10000,
    RETRY_MS = 100, /* when no thread could be started */
};

struct lookup {
    struct resolver *resolver;
    TAILQ_ENTRY(lookup) link;
    const void *asker;
    lookup_done_fn *done; /* NULL once it is cancelled */
    void *context;
    struct offload *thread; /* NULL while it waits for one */

    /* The thread's. */
    char host[HOST_SIZE];
    struct answer answer;
    struct landmarks *landmarks; /* NULL unless they are due */
};

TAILQ_HEAD(lookups, lookup);

struct resolver {
    struct event_base *base;
    const struct host_list *servers;
    struct lookups waiting, running;
    struct trigger *starter;
    struct landmarks landmarks;
    double landmarks_due_ms;
};

static void resolve(const char *host, struct answer *answer)
{
    struct addrinfo *found;
    int failure = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    *answer = (struct answer){.failure = failure ? gai_strerror(failure) : NULL};
    if (failure)
        return;
    for (const struct addrinfo *each = found; each && answer->count < MAX_ADDRESSES; each = each->ai_next)
        answer->count += address_from_socket(each->ai_addr, &answer->addresses[answer->count]);
    freeaddrinfo(found);
}

static bool find_landmarks(const struct host_list *servers, struct landmarks *landmarks)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) < 0)
        return false;
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        struct landmark own = {.server_port = ANY_PORT};
        if (address_from_socket(each->ifa_addr, &own.address))
            landmarks_add(landmarks, &own);
    }
    freeifaddrs(interfaces);

    for (size_t i = 0; i < servers->count; i++) {
        const struct destination *server = &servers->items[i].base;
        struct answer answer;
        resolve(server->host, &answer);
        for (size_t j = 0; j < answer.count; j++)
            landmarks_add(landmarks, &(struct landmark){answer.addresses[j], server->port});
    }
    return true;
}

static void work(void *context)
{
    struct lookup *lookup = context;
    if (!lookup->landmarks || find_landmarks(lookup->resolver->servers, lookup->landmarks)) {
        resolve(lookup->host, &lookup->answer);
        return;
    }
    lookup->answer.failure = "the worker cannot list its own addresses";
    free(TAKE_PTR(lookup->landmarks));
}

static void lookup_free(struct lookups *list, struct lookup *lookup)
{
    TAILQ_REMOVE(list, lookup, link);
    offload_destroy(lookup->thread);
    free(lookup->landmarks);
    free(lookup);
}

static void on_worked(void *context)
{
    struct lookup *lookup = context;
    struct resolver *resolver = lookup->resolver;
    /* Earlier ones stay, so that a server is still guarded while its name fails to resolve. */
    if (lookup->landmarks) {
        for (size_t i = 0; i < lookup->landmarks->count; i++)
            landmarks_add(&resolver->landmarks, &lookup->landmarks->items[i]);
        resolver->landmarks_due_ms = clock_monotonic_ms() + LANDMARKS_KEEP_MS;
    }
    if (lookup->done)
        lookup->done(lookup->context, &lookup->answer);
    lookup_free(&resolver->running, lookup);
    trigger_soon(resolver->starter);
}

static bool may_start(const struct lookup *lookup)
{
    int64_t all = 0, same = 0;
    const struct lookup *other;
    TAILQ_FOREACH (other, &lookup->resolver->running, link) {
        all++;
        same += other->asker == lookup->asker;
    }
    return all < descriptor_share_size(SHARE_LOOKUPS) && same < MAX_THREADS_FOR_ONE;
}

static void start(struct lookup *lookup)
{
    struct resolver *resolver = lookup->resolver;
    if (!lookup->landmarks && clock_monotonic_ms() >= resolver->landmarks_due_ms)
        lookup->landmarks = NEW(struct landmarks);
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

struct resolver *resolver_new(struct event_base *base, const struct host_list *servers)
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

const char *resolver_drop_refused(const struct resolver *resolver, const struct rules *rules, uint16_t port,
                                  struct answer *answer)
{
    const char *refused = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < answer->count; i++) {
        const char *kind = rules_refuse_address(rules, &resolver->landmarks, &answer->addresses[i], port);
        if (kind)
            refused = kind;
        else
            answer->addresses[kept++] = answer->addresses[i];
    }
    answer->count = kept;
    return refused;
}

struct lookup *lookup_start(struct resolver *resolver, const char *host, const void *asker,
                            lookup_done_fn *done, void *context)
{
    struct lookup *lookup = NEW(struct lookup);
    *lookup = (struct lookup){.resolver = resolver, .asker = asker, .done = done, .context = context};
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
