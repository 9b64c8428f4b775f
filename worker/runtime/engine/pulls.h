/* Pulls images. Each image has one pull, however many sandboxes wait for it. */
#pragma once

#include "common/base/map.h"
#include "common/config/settings.h"
#include "worker/runtime/engine/api/api.h"
#include "worker/runtime/engine/waiters.h"

struct pulls {
    struct api *api;
    const struct settings *settings;
    struct map by_image;
};

/* Unless it fails at once, `woken` follows within --pull-timeout-ms. */
int pulls_await(struct pulls *pulls, const char *image, struct waiter *waiter, woken_fn *woken, void *context,
                struct error *error);

/* Stops the pull of `image` if nobody waits for it, so that there are never more pulls than sandboxes. */
void pulls_drop_unwanted(struct pulls *pulls, const char *image);
