/* Works on the text of paths, without looking at the file system. */
#pragma once

#include <stdbool.h>

/* Returns a new, absolute path without ".", ".." or repeated slashes. */
char *path_normalise(const char *path);

/* What follows `folder` in `path`: empty, or from a slash on. NULL if `path` is not at or beneath it. */
const char *path_beneath(const char *folder, const char *path);

bool path_is_dots(const char *name);

/* Whether the paths are equal, or one is beneath the other. */
static inline bool path_overlaps(const char *a, const char *b)
{
    return path_beneath(a, b) || path_beneath(b, a);
}
