/*
 * The agent volume is a volume in the engine that holds the agent, its seccomp programs, and the few files
 * that are mounted over every image. It is named after the digest of those files.
 */
#pragma once

#include "worker/runtime/engine/tracker.h"
#include "worker/runtime/engine/waiters.h"

#define CPU_LIST_FILE "cpus-%d" /* for AGENT_CPUS_FILE */
#define SECCOMP_FILE "subprocess.bpf"
#define VOLUME_SECCOMP_FILE "volume-subprocess.bpf"
#define EMPTY_FILE "empty"

enum {
    MAX_LISTED_CPUS = 64,
};

struct agent_volume {
    struct container_tracker *tracker;
    struct buffer tar;
    char *name;
    char *host_dir;       /* its folder on the engine's host; NULL until the files are known to be there */
    json_t *masked_paths; /* Docker's default MaskedPaths; NULL on Podman */

    struct tracked_container *installer; /* only while the files are being installed */
    struct api_call *call;
    struct waiters waiters;
};

int agent_volume_open(struct agent_volume *volume, struct container_tracker *tracker, struct error *error);
void agent_volume_close(struct agent_volume *volume);

/* Installs the files if they are missing, using any `image` that the engine has. Success sets `host_dir`. */
void agent_volume_await(struct agent_volume *volume, const char *image, struct waiter *waiter,
                        woken_fn *woken, void *context);

/* Makes the next sandbox check the volume again, as someone may have pruned it. */
void agent_volume_invalidate(struct agent_volume *volume);
