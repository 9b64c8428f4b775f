/* Finds one image's configuration and layers in a `docker save` archive or an OCI layout. */
#pragma once

#include "common/alloc/string_list.h"
#include "common/base/error.h"

#include <jansson.h>
#include <stdbool.h>

/* Zeroed is empty. */
struct oci_manifest {
    json_t *config;
    struct string_list layers; /* paths in the folder, lowest first */
};

bool oci_layout_is_present(int folder);

/* Of several images for this machine, it takes the one tagged `name`. Release `manifest` also on failure. */
int oci_manifest_read(int folder, const char *name, struct oci_manifest *manifest, struct error *error);

void oci_manifest_release(struct oci_manifest *manifest);

/* Returns a descriptor or a negative errno. A file whose name is a digest must match it. */
int oci_blob_open(int folder, const char *path, struct error *error);
