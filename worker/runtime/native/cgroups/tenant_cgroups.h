/*
 * Each tenant has a cgroup in each hierarchy, which holds the cgroups of its sandboxes. All have the same
 * weight, so the scheduler shares the CPUs by tenant, however many sandboxes each one has.
 */
#pragma once

#include "worker/runtime/native/cgroups/tree.h"

#include <sys/queue.h>

enum {
    TENANT_CGROUP_NAME_SIZE = 40,
};

struct tenant_cgroup {
    TAILQ_ENTRY(tenant_cgroup) link;
    char name[TENANT_CGROUP_NAME_SIZE];
    size_t users;
};

struct tenant_cgroups {
    const struct cgroup_tree *tree;
    TAILQ_HEAD(tenant_list, tenant_cgroup) list; /* the most recently used is first */
    size_t unused_count;
    struct tenant_cgroup *restrained; /* or NULL */
};

/* `tenant` is as in a sandbox's spec, so it is a digest or NULL. */
const char *tenant_cgroup_name(const char *tenant, char name[TENANT_CGROUP_NAME_SIZE]);

/* The cgroups go with the tree. */
void tenant_cgroups_open(struct tenant_cgroups *tenants, const struct cgroup_tree *tree);

/* Makes the tenant's cgroups unless they exist, and keeps them until tenant_cgroups_put(). NULL on failure.
 */
struct tenant_cgroup *tenant_cgroups_get(struct tenant_cgroups *tenants, const char *tenant,
                                         struct error *error);

/* A few unused ones are kept, since a tenant's next job would otherwise have to make them again. */
void tenant_cgroups_put(struct tenant_cgroups *tenants, struct tenant_cgroup *cgroup);

/* As memory_cgroup_restrain(), for one tenant at a time. A `name` that no tenant has lifts the limit. */
void tenant_cgroups_restrain(struct tenant_cgroups *tenants, const char *name, int64_t total);
