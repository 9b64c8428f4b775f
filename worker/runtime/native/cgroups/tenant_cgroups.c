#include "worker/runtime/native/cgroups/tenant_cgroups.h"

#include "common/alloc/alloc.h"
#include "worker/runtime/native/cgroups/memory_cgroup.h"

#include <fcntl.h>
#include <stdio.h>

enum {
    MAX_UNUSED = 64,
};

const char *tenant_cgroup_name(const char *tenant, char name[TENANT_CGROUP_NAME_SIZE])
{
    snprintf(name, TENANT_CGROUP_NAME_SIZE, "tenant-%.32s", tenant ?: "none");
    return name;
}

void tenant_cgroups_open(struct tenant_cgroups *tenants, const struct cgroup_tree *tree)
{
    *tenants = (struct tenant_cgroups){.tree = tree};
    TAILQ_INIT(&tenants->list);
}

static struct tenant_cgroup *find(const struct tenant_cgroups *tenants, const char *name)
{
    struct tenant_cgroup *cgroup;
    TAILQ_FOREACH (cgroup, &tenants->list, link)
        if (strcmp(cgroup->name, name) == 0)
            break;
    return cgroup;
}

static void remove_folders(const struct cgroup_tree *tree, const char *name)
{
    char path[CGROUP_PATH_SIZE];
    for (const struct worker_cgroup *group = tree->groups; group < tree->groups + tree->count; group++)
        unlinkat(group->fd, worker_cgroup_path(group, name, path), AT_REMOVEDIR);
}

static int make_folders(const struct cgroup_tree *tree, const char *name, struct error *error)
{
    for (const struct worker_cgroup *group = tree->groups; group < tree->groups + tree->count; group++) {
        if (cgroup_tree_make_parent(group, name, error) < 0) {
            remove_folders(tree, name);
            return -error->number;
        }
    }
    return 0;
}

struct tenant_cgroup *tenant_cgroups_get(struct tenant_cgroups *tenants, const char *tenant,
                                         struct error *error)
{
    char name[TENANT_CGROUP_NAME_SIZE];
    struct tenant_cgroup *cgroup = find(tenants, tenant_cgroup_name(tenant, name));
    if (cgroup) {
        TAILQ_REMOVE(&tenants->list, cgroup, link);
        tenants->unused_count -= cgroup->users == 0;
    } else if (make_folders(tenants->tree, name, error) == 0) {
        cgroup = NEW(struct tenant_cgroup);
        memcpy(cgroup->name, name, sizeof name);
    } else {
        return NULL;
    }
    cgroup->users++;
    TAILQ_INSERT_HEAD(&tenants->list, cgroup, link);
    return cgroup;
}

void tenant_cgroups_put(struct tenant_cgroups *tenants, struct tenant_cgroup *cgroup)
{
    if (--cgroup->users > 0 || ++tenants->unused_count <= MAX_UNUSED)
        return;
    struct tenant_cgroup *oldest = TAILQ_LAST(&tenants->list, tenant_list);
    while (oldest->users > 0)
        oldest = TAILQ_PREV(oldest, tenant_list, link);
    if (tenants->restrained == oldest)
        tenants->restrained = NULL;
    remove_folders(tenants->tree, oldest->name);
    TAILQ_REMOVE(&tenants->list, oldest, link);
    tenants->unused_count--;
    free(oldest);
}

void tenant_cgroups_restrain(struct tenant_cgroups *tenants, const char *name, int64_t total)
{
    struct tenant_cgroup *cgroup = find(tenants, name);
    if (tenants->restrained && tenants->restrained != cgroup)
        memory_cgroup_release(tenants->tree, tenants->restrained->name);
    tenants->restrained = cgroup;
    if (cgroup)
        memory_cgroup_restrain(tenants->tree, name, total);
}
