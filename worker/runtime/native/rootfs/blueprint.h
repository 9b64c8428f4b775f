/* All that a sandbox's first process builds its file system from. The helper draws it up before the clone. */
#pragma once

#include "worker/runtime/driver/spec.h"
#include "worker/runtime/native/rootfs/detached_mount.h"
#include "worker/runtime/native/rootfs/stage.h"

struct blueprint {
    const struct stage *stage;
    const struct sandbox_spec *spec; /* its `image` is an imported one's folder, or NULL */
    struct grafts grafts;
    int lower_fd;      /* for a layered root, the imported image or the host's /usr; else -1 */
    int host_layer_fd; /* borrowed, for a layered root of the host image: see host_layer.h */
};
