/* Keeps the kit (see kit_archive.h) in a volume of the engine's, which is named after its digest. */
#pragma once

#include "worker/runtime/engine/claims.h"
#include "worker/runtime/engine/waiters.h"

struct kit {
    struct claims *claims;
    struct buffer tar;
    char *volume;
    char *host_dir; /* the volume's folder on the engine's host; NULL until the kit is known to be there */
    json_t *masked_paths; /* those that Docker gives a container which names none; NULL on Podman */

    struct claim *courier; /* while it is being installed */
    struct call *call;
    struct waiters waiters;
};

int kit_open(struct kit *kit, struct claims *claims, struct error *error);
void kit_close(struct kit *kit);

/* Installs it if need be, by means of any `image` that the engine has. `host_dir` is set on success. */
void kit_await(struct kit *kit, const char *image, struct waiter *waiter, woken_fn *woken, void *context);

/* Someone may have pruned the volume: the next sandbox looks again. */
void kit_doubt(struct kit *kit);
