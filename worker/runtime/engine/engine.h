/* The state that all the containers of one engine share. */
#pragma once

#include "worker/runtime/driver/driver.h"
#include "worker/runtime/driver/spares.h"
#include "worker/runtime/engine/agent_volume.h"
#include "worker/runtime/engine/monitor.h"
#include "worker/runtime/engine/pulls.h"

struct engine {
    struct runtime runtime;
    struct api api;
    struct container_tracker tracker;
    struct engine_monitor monitor;
    struct pulls pulls;
    struct agent_volume agent_volume;
    struct spares spares;
    json_t *masks; /* for each image's id, an object whose keys are where Podman's mounts.conf adds files */
    unsigned outages; /* the monitor's count when the agent volume was last asked for */
};
