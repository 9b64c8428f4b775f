/* Opens and makes paths for the file operations. Each function fails as system calls do. */
#pragma once

#include <stdbool.h>

enum {
    FD_PATH_SIZE = 32,
    FILE_TEMP_NAME_SIZE = 32,
};

/* Makes the folders on the way to `path`, but not `path` itself. */
int file_path_make_parents(char *path);

/* Cuts any slashes from the end of `path`, and opens the folder that holds it. */
int file_path_open_parent(char *path, const char **name);

/* A path in /proc that leads to the file of `fd`, even if that has been renamed. */
const char *file_path_of_fd(int fd, char path[FD_PATH_SIZE]);
#define FD_PATH(fd) file_path_of_fd(fd, (char[FD_PATH_SIZE]){0})

/* Opens a regular file. Anything else is never opened, since that alone can block or have an effect. */
int file_path_open_regular(const char *path, int flags, bool follow);

/* A random, hidden file name. */
const char *file_path_temp_name(char name[FILE_TEMP_NAME_SIZE]);
