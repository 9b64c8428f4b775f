/* Reads an image's configuration and layers from an OCI layout, or an unpacked `docker save` archive. */
#pragma once

#include "common/alloc/string_list.h"
#include "common/base/error.h"

#include <jansson.h>
#include <stdbool.h>

struct oci_manifest {
    json_t *config;
    struct string_list layers; /* paths in the folder, lowest first */
};

bool oci_layout_is_present(int folder);

/* Among several images it picks the one tagged `name`. `manifest` starts zeroed, and is always released. */
int oci_manifest_read(int folder, const char *name, struct oci_manifest *manifest, struct error *error);

void oci_manifest_release(struct oci_manifest *manifest);

/* Returns a descriptor or a negative errno. A file whose name is a digest must match it. */
int oci_blob_open(int folder, const char *path, struct error *error);
