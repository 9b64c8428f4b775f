/* The files of a `docker save` archive or an OCI layout, which is unpacked at the descriptor `folder`. */
#pragma once

#include "common/base/error.h"

#include <jansson.h>

/* Checks the file against its name, where that is a digest. Returns a descriptor or a negative errno. */
int blob_open(int folder, const char *path, struct error *error);

/* Likewise; NULL on failure. */
json_t *blob_read_json(int folder, const char *path, struct error *error);

/* Where an OCI descriptor's content is, or NULL. */
char *blob_path(const json_t *descriptor, struct error *error);
