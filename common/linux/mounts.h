/* The files, folders and mounts that root file systems are built from. */
#pragma once

#include "common/base/error.h"
#include "common/base/slice.h"

#include <sys/types.h>

/* Makes a folder and its parents. An existing folder is no failure. */
int make_folders(const char *path, struct error *error);

/* `owner` is both the user and the group. An existing folder is left as it is. */
int make_owned_folder(const char *path, mode_t mode, uid_t owner, struct error *error);

int make_file(const char *path, mode_t mode, struct slice content, struct error *error);
int make_link(const char *path, const char *target, struct error *error);

int enter_folder(const char *path, struct error *error);

int mount_tmpfs(const char *path, const char *options, struct error *error);

/* The bind is recursive, and `path` must exist. */
int mount_bind(const char *source, const char *path, struct error *error);

/* Makes one mount read-only and nosuid, and adds `more_flags`. */
int mount_read_only(const char *path, unsigned long more_flags, struct error *error);

/* The flags that the mount at `path` has and that a user namespace may not drop. */
unsigned long mount_locked_flags(const char *path);

/* Makes the current directory the root, and detaches every mount outside it. */
int mount_pivot_here(struct error *error);
