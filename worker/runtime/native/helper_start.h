/* Starts the helper process. */
#pragma once

#include "worker/runtime/native/helper/helper.h"

/* Forks it, so it comes before the first thread. Its first answer is yet to be read. */
int helper_start(const struct cgroup_tree *cgroups, const struct settings *settings, pid_t *pid, int *socket,
                 struct error *error);
