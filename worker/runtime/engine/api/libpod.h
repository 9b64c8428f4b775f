/*
 * Podman's own form of a container's description. Its imitation of Docker's call does not pass CDI names on,
 * and makes the missing source of a mount, wherever on the host a link has led.
 */
#pragma once

#include "common/json/text.h"

#define LIBPOD_PATH "/v4.3.0/libpod"

/* Knows the fields of Docker's that this runtime uses. */
json_t *libpod_from_config(const json_t *config, const char *name);

/* The limits of a HostConfig. */
json_t *libpod_resources(const json_t *host);
