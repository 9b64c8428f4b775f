/*
 * Looks names up as any program on the worker's machine would. The system's resolver blocks, so each lookup
 * has a thread. Some lookups also refresh the protected addresses, before their result is checked.
 */
#pragma once

#include "common/loop/loop.h"
#include "worker/services/network/rules.h"

enum {
    MAX_ADDRESSES = 16, /* of one name; the rest are not tried */
};

struct lookup_result {
    const char *failure; /* NULL if there are addresses */
    size_t count;
    struct address addresses[MAX_ADDRESSES];
};

struct resolver;
struct lookup;

typedef void lookup_done_fn(void *context, struct lookup_result *result);

/* `servers` are the cluster's own, and are borrowed for as long as the resolver lives. */
struct resolver *resolver_new(struct event_base *base, struct host_list *servers);

/* Adds a server that the settings do not name, such as the master that a Sentinel has named. */
void resolver_protect(struct resolver *resolver, const char *host, uint16_t port);

/* Waits for lookups under way. Accepts NULL. */
void resolver_destroy(struct resolver *resolver);

/* Drops the addresses that `rules` refuse. Returns what kind of address the last of them was, or NULL. */
const char *resolver_drop_refused(const struct resolver *resolver, const struct network_rules *rules,
                                  uint16_t port, struct lookup_result *result);

/*
 * `done` runs once, from the event loop, and the lookup is then gone. Lookups with the same `owner`, which is
 * only compared, share a few threads, so that one sandbox's slow names do not hold up another's.
 */
struct lookup *lookup_start(struct resolver *resolver, const char *host, const void *owner,
                            lookup_done_fn *done, void *context);

/* Accepts NULL. */
void lookup_cancel(struct lookup *lookup);
