/* Puts into words what this machine cannot enforce, and how to mend it. */
#pragma once

#include "worker/runtime/native/cgroups/tree.h"

#include <stdio.h>

/* As runtime_unenforced(). */
unsigned diagnosis_unenforced(const struct cgroup_tree *cgroups);

/* Fails unless every limit can be enforced. */
int diagnosis_require_limits(const struct cgroup_tree *cgroups, struct error *error);

/* The doctor's report. `failure` is why no sandbox can be made, or NULL. */
void diagnosis_print(const struct cgroup_tree *cgroups, const struct error *failure, FILE *out);
