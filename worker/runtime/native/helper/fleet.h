/* The sandboxes that the helper has started. Each is cleared away when its agent has died, for any reason. */
#pragma once

#include "worker/runtime/native/helper/launcher.h"
#include "worker/runtime/native/helper/orders.h"

#include <sys/queue.h>

/* Zeroed is empty. */
struct fleet {
    struct launcher launcher;
    LIST_HEAD(, member) living, dead;
    LIST_HEAD(, member) retired; /* dead, with cgroups that a new sandbox can reuse */
    size_t retired_count;
    uint16_t last_slot;
    bool slot_taken[IDENTITY_BLOCK_SIZE]; /* by a uid's place in the block */
};

void fleet_create(struct fleet *fleet, uint64_t sandbox, const struct sandbox_spec *spec, int channel_fd);
int fleet_update(struct fleet *fleet, const struct order *order, struct error *error);
void fleet_destroy(struct fleet *fleet, uint64_t sandbox);

/* Reaps agents and removes their cgroups. False if it should be called again soon. */
bool fleet_clear_dead(struct fleet *fleet);

/* Removes the cgroups that no new sandbox has reused. As fleet_clear_dead() otherwise. */
bool fleet_clear_retired(struct fleet *fleet);

/* Kills every sandbox, and waits for that. */
void fleet_end(struct fleet *fleet);
