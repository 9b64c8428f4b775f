/* The `host` image: the machine's /usr, the few parts of its /etc that toolchains need, and a /dev. */
#pragma once

#include "common/base/error.h"
#include "worker/channel/launch.h"

#include <stdbool.h>

/* Imported images get these too. */
#define HOST_IMAGE_HOSTNAME "sandbox"
#define HOST_IMAGE_HOSTS "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 " HOST_IMAGE_HOSTNAME "\n"
#define HOST_IMAGE_USER SANDBOX_USER ":x:1000:1000::" SANDBOX_HOME ":/bin/sh\n"
#define HOST_IMAGE_GROUP SANDBOX_USER ":x:1000:\n"

/* Fills the current directory, which is empty. Nothing is read-only yet. */
int host_image_build(struct error *error);

/* Whether the image shows this folder, given without its first slash, as empty. */
bool host_image_hides(const char *path);

bool host_image_has_program(const char *program);
