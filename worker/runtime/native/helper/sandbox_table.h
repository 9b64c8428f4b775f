/* The sandboxes that the helper has started. Each is cleaned up once its agent has died, for any reason. */
#pragma once

#include "worker/runtime/native/cgroups/tenant_cgroups.h"
#include "worker/runtime/native/helper/launcher.h"

#include <sys/queue.h>

LIST_HEAD(sandbox_list, native_sandbox);

struct sandbox_table {
    struct launcher launcher;
    struct tenant_cgroups tenants;
    struct sandbox_list running, dead;
    struct sandbox_list retired; /* dead, with cgroups that a new sandbox can reuse */
    size_t retired_count;
    uint16_t last_slot;
    bool slot_taken[IDENTITY_BLOCK_SIZE]; /* indexed by a uid's offset in the block */
};

void sandbox_table_create(struct sandbox_table *table, uint64_t number, const struct sandbox_spec *spec,
                          int channel_fd);
int sandbox_table_update(struct sandbox_table *table, uint64_t number, const struct limits *limits,
                         struct error *error);
void sandbox_table_destroy(struct sandbox_table *table, uint64_t number);

/* Reaps agents and removes their cgroups. False if it should be called again soon. */
bool sandbox_table_clear_dead(struct sandbox_table *table);

/* Removes the cgroups that no new sandbox has reused. Returns as sandbox_table_clear_dead() does. */
bool sandbox_table_clear_retired(struct sandbox_table *table);

/* Kills every sandbox, and waits until all are gone. */
void sandbox_table_end(struct sandbox_table *table);
