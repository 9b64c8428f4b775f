/*
 * Builds the body of the call that creates a container, in two steps. The first step has what the job asked
 * for, without the limits that can change later, so a container can serve any job with an equal one.
 */
#pragma once

#include "worker/runtime/driver/spec.h"
#include "worker/runtime/engine/agent_volume.h"
#include "worker/runtime/engine/monitor.h"

/* `spec` must have passed the checks of mount_rules.h. */
json_t *config_for_sandbox(const struct sandbox_spec *spec, const struct engine_traits *traits);

/* A container that runs no job. It makes the subpaths and checks them before the engine mounts any. */
json_t *config_for_path_check(const struct sandbox_spec *spec, const struct engine_traits *traits);

const char *config_image(const json_t *config);

/* Fails if a VOLUME that the image declares gets in the way. `image` is the engine's description of it. */
int config_check_image(const json_t *config, const json_t *image, struct error *error);

/*
 * The second step returns a copy with what depends on the image and the agent volume. `own_dir` is the
 * agent's folder in the container. Something empty is mounted at each key of `masks` (see FRAME_HOST_MOUNTS).
 */
json_t *config_complete(const json_t *base, const json_t *image, const struct agent_volume *volume,
                        const char *own_dir, json_t *masks);

/* Whether an engine's error message is about one of the job's volumes. */
bool config_error_names_volume(const json_t *config, const char *message);
