/*
 * Where files from a sandbox land. Its code chose their names, so a path never climbs and never passes
 * through a link, and a file takes its place only once it is whole.
 */
#pragma once

#include "common/base/cleanup.h"
#include "common/base/error.h"

#include <stdbool.h>
#include <sys/types.h>

/* Start with LANDING_EMPTY. */
struct landing {
    int folder_fd;
    int fd;        /* to write the content to */
    char *name;    /* in the folder */
    char *interim; /* its name until then, or NULL */
};

#define LANDING_EMPTY ((struct landing){.folder_fd = -1, .fd = -1})
#define AUTO_LANDING CLEANUP(landing_release)

/* As a mode: whatever the umask leaves. */
#define USUAL_MODE ((mode_t)-1)

/* Removes a file that was not finished. */
void landing_release(struct landing *landing);

/* Each `path` is beneath `root_fd`, and its missing folders are made. */
int landing_begin(struct landing *landing, int root_fd, const char *path, mode_t mode, struct error *error);
int landing_finish(struct landing *landing, struct error *error);

int landing_make_link(int root_fd, const char *path, const char *target, struct error *error);

/* Returns 1 if it was not there. */
int landing_make_folder(int root_fd, const char *path, mode_t mode, struct error *error);
int landing_set_folder_mode(int root_fd, const char *path, mode_t mode, struct error *error);
