/* The `host` image: the machine's /usr, the few parts of its /etc that toolchains need, and a /dev. */
#pragma once

#include "worker/runtime/driver/spec.h"

/* Fills the current directory, which is empty. Nothing is read-only yet. */
int host_image_build(struct error *error);

/* Whether the image shows a folder as empty. `path` has no leading slash. */
bool host_image_hides(const char *path);

bool host_image_has_program(const char *program);
