/* Settles a worker in the cgroup v2 hierarchy. */
#pragma once

#include "worker/runtime/native/cgroups/home.h"
#include "worker/runtime/native/cgroups/place.h"

/*
 * Makes a home with as many of the `wanted` controllers as can be had. Fails if it can make none; `error`
 * also says why when it succeeds without some.
 */
int cgroup_unified_settle(const struct cgroup_place *own, unsigned wanted, struct cgroup_home *home,
                          struct error *error);

/* Removes the home, and leaves the worker's own cgroup as it was found. */
void cgroup_unified_leave(const struct cgroup_home *home);
