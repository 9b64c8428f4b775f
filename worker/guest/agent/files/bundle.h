/* SUBPROCESS_BUNDLE (see file_ops.h). */
#pragma once

#include <stdbool.h>

/* Needs the agent's rights. Returns 0 or an errno. */
int bundle_main(char **arguments);

/* Whether it is the owner of the bundles that keeps the user from changing `path`, which it cuts up. */
bool bundle_is_read_only(char *path);
