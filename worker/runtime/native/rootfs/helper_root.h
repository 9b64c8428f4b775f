/*
 * The helper root is the helper's own root file system, and every sandbox starts with a copy of it. It has
 * only what sandboxes are built from, so copying is quick however many mounts the host has, and pins none.
 */
#pragma once

#include "common/alloc/string_list.h"
#include "common/base/error.h"

#include <stdbool.h>

#define HELPER_IMAGE "/image"
#define HELPER_AGENT "/agent"

/* Empty folders, for each sandbox to mount on in its own namespace. */
#define HELPER_BASE "/base"
#define HELPER_DISK "/disk"
#define HELPER_NEW_ROOT "/root"
#define HELPER_LOWER "/lower"

#define HELPER_LAYER "/layer" /* see host_layer.h */

enum {
    DEFAULT_ROOT_CORES = 1, /* HELPER_IMAGE is a complete root for this many CPUs and DEFAULT_WORKDIR */
};

struct helper_root {
    struct string_list names; /* at the top of the host image */
    struct string_list links; /* for each name, the link's target, or "" for a folder */
    unsigned long proc_flags;
};

/* What a root has besides its image. Parents come first, and NULL last. */
extern const char *const root_mount_points[];

/* Builds the helper root and enters it. The caller must have a mount namespace of its own. */
int helper_root_enter(struct helper_root *root, struct error *error);

/* Whether `path` is at or beneath one of the host image's top-level names. */
bool helper_root_is_in_image(const struct helper_root *root, const char *path);

/* Mounts the host image in the current directory, apart from the folders that are there already. */
int helper_root_add_image(const struct helper_root *root, struct error *error);

/* Makes the mount points, and the file that gives the count of CPUs, in the current directory. */
int root_make_folders(int cores, struct error *error);
