#pragma once

#include "common/base/slice.h"

/* From what `PROGRAM --version` printed, digits and dots such as "1.19.8": a new string, or NULL. */
char *version_in(struct slice output);
