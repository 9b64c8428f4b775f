/* Prepares the folders of an engine's container, before any subprocess runs and while the agent may chown. */
#pragma once

#include "common/base/error.h"

#include <stdbool.h>
#include <sys/types.h>

/* Fails if a symbolic link is on the way to `path`, as far as that exists. */
int folders_refuse_links(const char *path, struct error *error);

/* Opens a folder, which no link may lead out of `root`. Missing folders are made for the user. */
int folders_open_beneath(int root, const char *relative, struct error *error);

/* Makes a tmpfs either the user's or read-only to it. Any but /dev/shm becomes part of the disk. */
int folders_adopt_tmpfs(const char *path, bool for_user, struct error *error);

/* If `mount` is beneath the tmpfs `disk`, gives the user the folders that the engine made on the way. */
void folders_chown_parents(const char *disk, const char *mount);

int folders_enter(const char *workdir, struct error *error);

int folders_replace_file(const char *path, const char *source, struct error *error);

/* Gives the user the image's folders and the files directly in /etc, except for the `spared` paths. */
int folders_chown_root(char *const *spared, struct error *error);

/* `paths` ends with NULL. */
bool folders_is_among(const char *path, char *const *paths);
