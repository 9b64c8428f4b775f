/* SUBPROCESS_BUNDLE: adds, fills and removes a session's bundles (see file_ops.h). */
#pragma once

#include <stdbool.h>

/* Needs the agent's rights. Returns 0 or an errno. */
int bundle_main(char **arguments);

/* Whether the user cannot change `path` because it is in a read-only bundle. It overwrites `path`. */
bool bundle_is_read_only(char *path);
