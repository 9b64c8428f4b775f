/*
 * Finds the node of a Redis Cluster that has all of the namespace's hash slot.
 *
 * The scripts use keys that they do not declare, so none may run while the slot's keys are on two nodes. Each
 * call therefore declares one key that never exists. A node that is giving the slot away answers ASK for a
 * key that it lacks, and the node that receives the slot answers MOVED until it has every key.
 */
#pragma once

#include "common/loop/loop.h"
#include "common/redis/discovery.h"

#define ABSENT_KEY "absent" /* follows the prefix */
#define SLOT_IS_MOVING "the namespace's hash slot is being moved to another node"

enum {
    MAX_PROBES = 4, /* nodes that are asked at once */
};

struct cluster_search;

/* `address` and `hooks` outlive the search. */
struct cluster_search *cluster_search_new(struct event_base *base, const struct redis_address *address,
                                          const struct discovery_hooks *hooks, void *context);

/* Accepts NULL. */
void cluster_search_destroy(struct cluster_search *search);

/* Calls `found` or `failed` once, later. It must not be called again before that. */
void cluster_search_start(struct cluster_search *search);
