/* The built-in languages, with the operator's changes. */
#pragma once

#include "worker/services/languages/catalog/language.h"

struct catalog {
    json_t *entries;
    struct language *items; /* followed by one with no name */
    size_t count;
    json_t *shell_crash_rules; /* for commands, which have no language */
};

#define AUTO_CATALOG CLEANUP(catalog_release)

/* `path` is the operator's file, or NULL. Release `catalog` also after a failure. */
int catalog_load(struct catalog *catalog, const char *path, struct error *error);
void catalog_release(struct catalog *catalog);

/* Finds a language by any of its names, in any case. NULL if it is unknown. */
const struct language *catalog_find(const struct catalog *catalog, const char *name);
