/*
 * Makes detached mounts of host folders, in which the job has the rights of the folder's owner. These run in
 * the host's mount namespace. Their errors name no host path, since the job's author reads them.
 */
#pragma once

#include "worker/runtime/driver/spec.h"
#include "worker/runtime/native/rootfs/detached_mount.h"
#include "worker/runtime/native/rootfs/identity.h"

int volume_add(struct detached_mounts *mounts, const struct mount_spec *mount,
               const struct identity *identity, uid_t job_uid, struct error *error);

/* Copies an image's root, read-only and owned by the job. Returns a descriptor or a negative errno. */
int volume_copy_image(const char *folder, const struct identity *identity, uid_t job_uid,
                      struct error *error);
