/* A host folder, cut for one sandbox. The job gets the rights of the folder's owner in it. */
#pragma once

#include "worker/runtime/driver/spec.h"
#include "worker/runtime/native/rootfs/detached_mount.h"
#include "worker/runtime/native/rootfs/identity.h"

/* Both run in the host's view. Their errors name no path of the host's, since the job's author reads them. */
int volume_add(struct detached_mounts *mounts, const struct mount_spec *mount,
               const struct identity *identity, uid_t job_uid, struct error *error);

/* An imported image's root, read-only and all the job's own. Returns a descriptor or a negative errno. */
int volume_copy_image(const char *folder, const struct identity *identity, uid_t job_uid,
                      struct error *error);
