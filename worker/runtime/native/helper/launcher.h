/* Starts sandboxes in the helper. */
#pragma once

#include "worker/runtime/native/cgroups/tree.h"
#include "worker/runtime/native/rootfs/identity.h"
#include "worker/runtime/native/rootfs/plan.h"
#include "worker/runtime/native/warm/supervisor.h"

struct launcher {
    const struct cgroup_tree *cgroups;
    struct identity identity;
    struct helper_root root;
    struct rootfs_planner planner;
    struct template_supervisor supervisor;
    int seccomp_fd;
    int volume_seccomp_fd; /* replaces `seccomp_fd` where a job can write to the host */
    int agents_cgroup_fd;  /* v2 only */
};

struct sandbox_launch {
    const char *name;   /* of its cgroups */
    const char *reused; /* see sandbox_cgroup_create() */
    const struct sandbox_spec *spec;
    uid_t job_uid;
    int channel_fd;
};

/* Does the set-up that all sandboxes share, and confines the calling process for good. */
int launcher_prepare(struct launcher *launcher, const struct cgroup_tree *cgroups,
                     const struct settings *settings, struct error *error);

/*
 * Does not wait for the agent. Even after a failure the caller removes the cgroups, and reaps `*pid` if it is
 * set. If the job is at fault, `*refusal` becomes the frame that says so.
 */
int launcher_start(struct launcher *launcher, const struct sandbox_launch *launch, pid_t *pid,
                   enum frame_type *refusal, struct error *error);
