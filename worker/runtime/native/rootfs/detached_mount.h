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
    MAX_GRAFTS = 512, /* a GPU's driver can take a hundred files */
};

enum graft_access {
    GRAFT_READ_ONLY,
    GRAFT_WRITABLE,
    GRAFT_DEVICE,
};

struct graft {
    int fd;
    char *path; /* in the sandbox */
    enum graft_access access;
    bool is_folder;
};

/* Zeroed is empty. */
struct grafts {
    struct graft *items;
    size_t count;
};

/* Copies what is mounted at and beneath `source`, with no setuid. Returns a descriptor or a negative errno.
 */
int graft_cut(int source, enum graft_access access, struct error *error);

/* Takes `fd`, also on failure. */
int grafts_add(struct grafts *grafts, int fd, const char *path, enum graft_access access,
               struct error *error);

bool grafts_have(const struct grafts *grafts, enum graft_access access);
void grafts_release(struct grafts *grafts);

/* Mounts `fd` on what the descriptor `target` stands for. Returns -1 and sets errno. */
int graft_attach(int fd, int target);
