/*
 * A graft is a part of the host's tree for one sandbox: a volume, an image, or a GPU's file. The helper,
 * which has the rights to, cuts it as a detached mount (see open_tree(2)). The sandbox's first process
 * attaches it.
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

/* Zeroed is empty. */
struct detached_mounts {
    struct detached_mount *items;
    size_t count;
};

/* Copies what is mounted at and beneath `source`, with no setuid. Returns a descriptor or a negative errno.
 */
int detached_mount_copy(int source, enum mount_access access, struct error *error);

/* Takes `fd`, also on failure. */
int detached_mounts_add(struct detached_mounts *mounts, int fd, const char *path, enum mount_access access,
                        struct error *error);

bool detached_mounts_have(const struct detached_mounts *mounts, enum mount_access access);
void detached_mounts_release(struct detached_mounts *mounts);

/* Mounts `fd` on what the descriptor `target` stands for. Returns -1 and sets errno. */
int detached_mount_attach(int fd, int target);
