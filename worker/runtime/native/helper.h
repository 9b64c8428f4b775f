/*
 * The helper: a process that does all that blocks (cloning, mounting, making and removing cgroups) on the
 * worker's orders. When its socket closes, also because the worker was killed, it clears everything away.
 */
#pragma once

#include "common/config/settings.h"
#include "worker/runtime/native/cgroup_tree.h"

#include <sys/types.h>

/* Forks it, so it comes before the first thread. Its first answer is yet to be read. */
int helper_start(const struct cgroup_tree *cgroups, const struct settings *settings, pid_t *pid, int *socket,
                 struct error *error);
