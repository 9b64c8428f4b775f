/* How a path relates to a sandbox's working directory and volumes. Only the text counts, and no link. */
#pragma once

#include "worker/executor/sandbox_options.h"

/* The path in the sandbox for one that is relative, under a volume's host folder, or in the sandbox. */
char *path_in_sandbox(const struct sandbox_options *options, const char *path);

/* The path of the volume or the working directory that holds `path` or is within it, or else NULL. */
const char *path_find_overlap(const struct sandbox_options *options, const char *path);

/* The normal form of a relative path. NULL if it is absolute, climbs out, or names the folder itself. */
char *path_confine(const char *path);
