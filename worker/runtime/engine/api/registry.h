/* Images' names, and the credentials for their registries. */
#pragma once

#include "common/json/text.h"

/* Whether it is safe in a URL's path. The engine judges the rest. */
bool registry_is_image_name(const char *name);

/* Whether it has a tag or a digest. */
bool registry_is_pinned(const char *image);

/* The X-Registry-Auth header that a parsed config.json gives for `image`, or NULL. The caller frees it. */
char *registry_auth_header(const json_t *config, const char *image);

/* Reads `path`, or if that is NULL Docker's usual file, which may be absent: `*config` is then NULL. */
int registry_read_config(const char *path, json_t **config, struct error *error);
