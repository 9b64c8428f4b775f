/*
 * Saves files from a sandbox in a local folder. Untrusted code chose their names, so a path may not leave the
 * folder or pass through a link. A file gets its name only once it is complete.
 */
#pragma once

#include "common/base/cleanup.h"
#include "common/base/error.h"

#include <stdbool.h>
#include <sys/types.h>

/* Start with DOWNLOAD_EMPTY. */
struct partial_download {
    int folder_fd;
    int fd;               /* the caller writes the content here */
    char *name;           /* in the folder */
    char *temporary_name; /* NULL once the file has its real name */
};

#define DOWNLOAD_EMPTY ((struct partial_download){.folder_fd = -1, .fd = -1})
#define AUTO_DOWNLOAD CLEANUP(download_release)

/* This mode stands for whatever the umask leaves. */
#define DEFAULT_MODE ((mode_t)-1)

/* Removes a file that was not finished. */
void download_release(struct partial_download *download);

/* Each `path` is beneath `root_fd`, and its missing folders are made. */
int download_begin(struct partial_download *download, int root_fd, const char *path, mode_t mode,
                   struct error *error);
int download_finish(struct partial_download *download, struct error *error);

int download_make_link(int root_fd, const char *path, const char *target, struct error *error);

/* Returns 1 if the folder is new. */
int download_make_folder(int root_fd, const char *path, mode_t mode, struct error *error);
int download_set_folder_mode(int root_fd, const char *path, mode_t mode, struct error *error);
