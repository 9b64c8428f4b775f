/*
 * The user and group ids that a sandbox's processes have on the host.
 *
 * A root worker claims a block of unused ids: the first for all its agents, and one for each sandbox. Any
 * other worker has only its own id, for agents and jobs alike.
 */
#pragma once

#include "common/base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    IDENTITY_BLOCK_SIZE = 65536,
};

struct identity {
    bool rootless;
    uid_t agent_uid;
    gid_t agent_gid;
    int lock_fd; /* holds the block */
};

int identity_claim(int64_t first_uid, struct identity *identity, struct error *error);

/* Gives the calling process the right to copy the host's mounts, and to make sandboxes' users. */
int identity_take_rights(const struct identity *identity, struct error *error);

/* Maps the user namespace of `pid`, with `job_uid` of the block as the sandbox's user. */
int identity_map(const struct identity *identity, pid_t pid, uid_t job_uid, struct error *error);
