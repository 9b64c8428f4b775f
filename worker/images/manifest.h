/* Finds one image's configuration and layers in a `docker save` archive or an OCI layout. */
#pragma once

#include "common/alloc/string_list.h"
#include "common/base/error.h"

#include <jansson.h>
#include <stdbool.h>

/* Zeroed is empty. */
struct manifest {
    json_t *config;
    struct string_list layers; /* paths in the folder, lowest first */
};

bool manifest_is_present(int folder);

/* Of several images for this machine, it takes the one tagged `name`. Release `manifest` also on failure. */
int manifest_read(int folder, const char *name, struct manifest *manifest, struct error *error);

void manifest_release(struct manifest *manifest);
