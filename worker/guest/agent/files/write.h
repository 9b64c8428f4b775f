/* FILE_REPLACE and FILE_PATCH copy standard input to a file. Each function returns 0 or an errno. */
#pragma once

#include <stdint.h>

enum {
    FILE_MODE_KEEP = -1, /* and 644 for a new file */
    FILE_DEFAULT_MODE = 0644,
};

/* Atomically replaces whatever has that name, unless it is a folder, with `size` bytes of input. */
int file_write_replace(int folder, const char *name, int64_t mode, int64_t size);

int file_write_replace_main(char **arguments);
int file_write_patch_main(char **arguments);
