/* Where a job may put its working directory and its volumes. The errors are for the job's author. */
#pragma once

#include "worker/runtime/driver/spec.h"

/* An engine's rules differ, since it mounts by path, and before the agent can check the mount points. */
enum mount_rules {
    RULES_NATIVE,
    RULES_ENGINE,
};

/* `image_names` ends in NULL, or is NULL. It has the image's top-level names, which must stay visible. */
int mount_rules_check_workdir(enum mount_rules rules, const struct sandbox_spec *spec,
                              const char *const *image_names, struct error *error);

/* `volume` is one of `spec->mounts`. */
int mount_rules_check_volume(enum mount_rules rules, const struct sandbox_spec *spec,
                             const struct mount_spec *volume, struct error *error);

/* The path that the sandbox itself needs, and that `path` is in or covers; or NULL. */
const char *mount_rules_find_reserved(enum mount_rules rules, const char *path);

/* Whether `path` is in one of the folders that every job can write to. */
bool mount_rules_is_scratch(const char *path);

/* False if the working directory is in a scratch folder or a volume. */
bool mount_rules_workdir_needs_mount(const struct sandbox_spec *spec);

bool mount_rules_has_subpath(const struct sandbox_spec *spec);
