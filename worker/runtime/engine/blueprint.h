/*
 * The body of the call that creates a container, made in two steps. The first has what the job asked for,
 * less the limits that can change later, so a container can serve any job with an equal blueprint.
 */
#pragma once

#include "common/json/text.h"
#include "worker/runtime/driver/spec.h"

struct engine_traits {
    bool is_podman;
    const char *oci_runtime; /* or NULL */
    bool allows_unenforced;
    bool is_gvisor;
    bool has_cgroup_v2;
};

/* The limits that do not hold in a container whose agent finds no cgroup. */
static inline unsigned engine_traits_unmetered(const struct engine_traits *traits)
{
    return LIMIT_BIT(LIMIT_CPU_MS) | LIMIT_BIT(LIMIT_MEMORY_MIB) |
           (traits->is_gvisor ? LIMIT_BIT(LIMIT_CPUS) : 0);
}

/* `spec` has passed the checks of floor_plan.h. */
json_t *blueprint_for_sandbox(const struct sandbox_spec *spec, const struct engine_traits *traits);

/*
 * A container that runs no job. It makes the subpaths, and checks them and the image before the engine is
 * asked to mount any.
 */
json_t *blueprint_for_scout(const struct sandbox_spec *spec, const struct engine_traits *traits);

const char *blueprint_image(const json_t *blueprint);

/* Fails if a VOLUME that the image declares gets in the way. `image` is the engine's description of it. */
int blueprint_check_image(const json_t *blueprint, const json_t *image, struct error *error);

struct kit_place {
    const char *volume, *host_dir;
    const char *own_dir;        /* the agent's, in the container */
    const json_t *masked_paths; /* NULL, or the engine's own, which the blueprint's would replace */
};

/*
 * The second step: a copy with what depends on the image and on where the kit is. Something empty is mounted
 * at each key of `covers`, which is a path as in FRAME_HOST_MOUNTS.
 */
json_t *blueprint_complete(const json_t *blueprint, const json_t *image, const struct kit_place *kit,
                           json_t *covers);

/* Whether an engine's complaint is about one of the job's volumes. */
bool blueprint_blames_volume(const json_t *blueprint, const char *complaint);
