/* Keeps the kit (see kit_archive.h) in a volume of the engine's, which is named after its digest. */
#pragma once

#include "worker/runtime/engine/tracker.h"
#include "worker/runtime/engine/waiters.h"

#define CPU_LIST_FILE "cpus-%d" /* for AGENT_CPUS_FILE */
#define SECCOMP_FILE "task.bpf"
#define VOLUME_SECCOMP_FILE "volume-task.bpf"
#define EMPTY_FILE "empty"

enum {
    MAX_LISTED_CPUS = 64,
};

struct agent_volume {
    struct container_tracker *tracker;
    struct buffer tar;
    char *name;
    char *host_dir; /* the volume's folder on the engine's host; NULL until the kit is known to be there */
    json_t *masked_paths; /* those that Docker gives a container which names none; NULL on Podman */

    struct tracked_container *installer; /* while it is being installed */
    struct api_call *call;
    struct waiters waiters;
};

int agent_volume_open(struct agent_volume *volume, struct container_tracker *tracker, struct error *error);
void agent_volume_close(struct agent_volume *volume);

/* Installs it if need be, by means of any `image` that the engine has. `host_dir` is set on success. */
void agent_volume_await(struct agent_volume *volume, const char *image, struct waiter *waiter,
                        woken_fn *woken, void *context);

/* Someone may have pruned the volume: the next sandbox looks again. */
void agent_volume_invalidate(struct agent_volume *volume);
