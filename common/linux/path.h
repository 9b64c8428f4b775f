/* Paths as text. For programs only, as it allocates. */
#pragma once

/* By its text alone, as the folder may not exist yet. The result is absolute. */
char *path_normalise(const char *path);

/* What follows `folder` in `path`: empty, or from a slash on. NULL if `path` is not at or beneath it. */
const char *path_beneath(const char *folder, const char *path);
