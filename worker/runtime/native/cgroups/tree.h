/* A worker's cgroups in all the hierarchies that it needs: v1, v2 or some of each. */
#pragma once

#include "common/protocol/limits.h"
#include "worker/runtime/native/cgroups/worker_cgroup.h"

struct cgroup_tree {
    struct worker_cgroup groups[CONTROLLER_COUNT];
    size_t count;
    struct error missing[CONTROLLER_COUNT]; /* the reason, for each controller that is missing */
};

/* Gets as many controllers as it can, which may be none. */
void cgroup_tree_open(struct cgroup_tree *tree);

/* Safe to repeat, also from a child. */
void cgroup_tree_remove(const struct cgroup_tree *tree);

void cgroup_tree_release(struct cgroup_tree *tree);

/* Makes a cgroup whose children have all the controllers of `group`. `name` is as for worker_cgroup_path().
 */
int cgroup_tree_make_parent(const struct worker_cgroup *group, const char *name, struct error *error);

/* The worker cgroup that has `controller`, or NULL. */
const struct worker_cgroup *cgroup_tree_find(const struct cgroup_tree *tree, enum controller controller);

/* The worker cgroup on v2, or NULL. */
const struct worker_cgroup *cgroup_tree_unified(const struct cgroup_tree *tree);
