/* Images' names, and the credentials for their registries. */
#pragma once

#include "common/json/text.h"

/* Whether the name is safe in a URL's path. The engine checks the rest. */
bool registry_is_image_name(const char *name);

/* Whether the name has a tag or a digest. */
bool registry_is_pinned(const char *image);

/* The X-Registry-Auth header that a parsed config.json gives for `image`, or NULL. The caller frees it. */
char *registry_auth_header(const json_t *config, const char *image);

/* Reads `path`, or Docker's default file if `path` is NULL. `*config` is NULL if there is no default file. */
int registry_read_config(const char *path, json_t **config, struct error *error);
