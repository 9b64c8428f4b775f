/* Reports which limits this machine's cgroups cannot enforce, and how to change that. */
#pragma once

#include "worker/runtime/native/cgroups/tree.h"

#include <stdio.h>

/* The LIMIT_BIT of each limit whose controller is missing. */
unsigned diagnosis_unenforced(const struct cgroup_tree *cgroups);

/* Fails unless every limit can be enforced. */
int diagnosis_require_limits(const struct cgroup_tree *cgroups, struct error *error);

/* Prints the report of `sandq-worker doctor`. `failure` is why no sandbox can be made, or NULL. */
void diagnosis_print(const struct cgroup_tree *cgroups, const struct error *failure, FILE *out);
