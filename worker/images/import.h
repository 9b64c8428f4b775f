#pragma once

#include "common/base/error.h"

/* `source` is a tar, an OCI layout's folder, or "-" for a tar on stdin. On failure the store is as it was. */
int image_import(const char *dir, const char *name, const char *source, struct error *error);
