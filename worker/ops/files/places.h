/* Where a sandbox has its working directory and its volumes, and what follows for a path. By text alone. */
#pragma once

#include "common/alloc/string_list.h"
#include "worker/executor/allocation.h"

/* All of it is absolute and normalised. */
struct file_places {
    const char *workdir;
    struct string_list host_dirs, paths; /* of each volume */
};

struct file_places file_places_of(const struct allocation *allocation);
void file_places_release(struct file_places *places);

/* The path in the sandbox for one that is relative, under a volume's host folder, or in the sandbox. */
char *file_places_resolve(const struct file_places *places, const char *path);

/* The volume's path or the working directory that holds `path` or is within it; else NULL. */
const char *file_places_overlap(const struct file_places *places, const char *path);

bool paths_overlap(const char *a, const char *b);

/* The normal form of a relative path. NULL if it is absolute, climbs out, or names the folder itself. */
char *path_confine(const char *path);
