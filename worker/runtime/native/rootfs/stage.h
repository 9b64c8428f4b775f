/*
 * The helper's own root, which every sandbox starts from a copy of. It has only what sandboxes are built
 * from, so that copy is quick however many mounts the host has, and it pins none of them.
 */
#pragma once

#include "common/base/error.h"

#include <stddef.h>

#define STAGE_IMAGE "/image"
#define STAGE_AGENT "/agent"

/* Empty folders, for each sandbox to mount on in its own namespace. */
#define STAGE_SKELETON "/skeleton"
#define STAGE_DISK "/disk"
#define STAGE_ROOT "/root"
#define STAGE_LOWER "/lower"

#define STAGE_LAYER "/layer" /* see host_layer.h */

enum {
    STAGE_MAX_ENTRIES = 16,
};

/* One of the image's top-level names. */
struct stage_entry {
    char *name;
    char *link; /* its target, or NULL for a folder */
};

struct stage {
    struct stage_entry entries[STAGE_MAX_ENTRIES];
    size_t count;
    unsigned long proc_flags;
};

/* Builds it and makes it the root. The caller has a mount namespace of its own, and keeps `stage` for life.
 */
int stage_enter(struct stage *stage, struct error *error);
