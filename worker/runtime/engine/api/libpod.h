/*
 * Translates Docker's container configuration for Podman's own API. Podman's version of Docker's call drops
 * CDI names, and creates a mount's missing source wherever on the host a link leads.
 */
#pragma once

#include "common/json/text.h"

#define LIBPOD_PATH "/v4.3.0/libpod"

/* Translates only the fields that this runtime uses. */
json_t *libpod_from_config(const json_t *config, const char *name);

/* Translates the limits of a HostConfig. */
json_t *libpod_resources(const json_t *host);
