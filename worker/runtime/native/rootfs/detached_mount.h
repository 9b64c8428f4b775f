/*
 * A detached mount (see open_tree(2)) carries a volume, an image or a GPU's file from the host into one
 * sandbox. The helper has the rights to make it, and the sandbox's first process attaches it.
 */
#pragma once

#include "common/base/error.h"

#include <stdbool.h>
#include <stddef.h>

enum {
    MAX_MOUNTS = 512, /* a GPU's driver can take a hundred files */
};

enum mount_access {
    ACCESS_READ_ONLY,
    ACCESS_WRITABLE,
    ACCESS_DEVICE,
};

struct detached_mount {
    int fd;
    char *path; /* in the sandbox */
    enum mount_access access;
    bool is_folder;
};

/* A zeroed list is empty. */
struct detached_mounts {
    struct detached_mount *items;
    size_t count;
};

/* Copies the mounts at and beneath `source`, as nosuid. Returns a descriptor or a negative errno. */
int detached_mount_copy(int source, enum mount_access access, struct error *error);

/* Takes `fd`, also on failure. */
int detached_mounts_add(struct detached_mounts *mounts, int fd, const char *path, enum mount_access access,
                        struct error *error);

bool detached_mounts_have(const struct detached_mounts *mounts, enum mount_access access);
void detached_mounts_release(struct detached_mounts *mounts);

/* Mounts `fd` on the descriptor `target`. Returns -1 and sets errno on failure. */
int detached_mount_attach(int fd, int target);
