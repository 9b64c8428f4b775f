/* Starts sandboxes, in the helper. */
#pragma once

#include "worker/runtime/native/cgroup_tree.h"
#include "worker/runtime/native/identity.h"
#include "worker/runtime/native/stage.h"

struct launcher {
    const struct cgroup_tree *cgroups;
    struct identity identity;
    struct stage stage;
    int filter_fd;
    int agents_cgroup_fd; /* v2 only */
};

struct launch {
    const char *name; /* of its cgroups */
    const struct limits *limits;
    const char *workdir;
    uid_t job_uid;
    int channel_fd;
};

/* Does all that need be done only once, and confines the calling process for good. */
int launcher_prepare(struct launcher *launcher, const struct cgroup_tree *cgroups, int64_t first_uid,
                     struct error *error);

/* Does not wait for the agent. Even on failure the caller removes the cgroups, and reaps `*pid` if set. */
int launcher_start(const struct launcher *launcher, const struct launch *launch, pid_t *pid,
                   struct error *error);
