/* Imports an image for the native runtime. */
#pragma once

#include "common/base/error.h"

/* `source` is a tar, an OCI layout's folder, or "-" for a tar on stdin. A failure changes nothing. */
int image_import(const char *dir, const char *name, const char *source, struct error *error);
