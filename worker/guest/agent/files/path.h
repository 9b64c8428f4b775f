/* Paths, as the file operations take them apart. Each function fails as system calls do. */
#pragma once

#include <stdbool.h>

enum {
    FD_PATH_SIZE = 32,
    FILE_TEMP_NAME_SIZE = 32,
};

/* Makes the folders on the way to `path`, but not `path` itself. */
int file_path_make_parents(char *path);

/* Opens the folder that holds `path`, from which it first cuts any slashes at the end. */
int file_path_open_parent(char *path, const char **name);

/* The path that leads to the very file which `fd` stands for, whatever has been renamed since. */
const char *file_path_of_fd(int fd, char path[FD_PATH_SIZE]);
#define FD_PATH(fd) file_path_of_fd(fd, (char[FD_PATH_SIZE]){0})

/* Opens a regular file. Anything else is never opened, since that alone can block or have an effect. */
int file_path_open_regular(const char *path, int flags, bool follow);

/* A hidden name that nothing has. */
const char *file_path_temp_name(char name[FILE_TEMP_NAME_SIZE]);

bool file_path_is_dots(const char *name);
