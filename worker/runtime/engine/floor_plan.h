/* Where in a container a job may have its working directory and its volumes. */
#pragma once

#include "common/base/error.h"
#include "worker/runtime/driver/spec.h"

int floor_plan_check_workdir(const struct sandbox_spec *spec, struct error *error);
int floor_plan_check_mounts(const struct sandbox_spec *spec, struct error *error);

/* Whether a volume is at `path`, or holds it. */
bool floor_plan_is_mounted(const struct sandbox_spec *spec, const char *path);

bool floor_plan_has_subpath(const struct sandbox_spec *spec);
bool floor_plan_has_writable_mount(const struct sandbox_spec *spec);

/* Whether the working directory needs a file system of its own. */
bool floor_plan_workdir_is_apart(const struct sandbox_spec *spec);

/* Whether it is in, or covers, what the kernel or the agent needs. */
bool floor_plan_is_reserved(const char *path);
