/* Standard input into files. Each function returns 0 or an errno. */
#pragma once

#include <stdint.h>

enum {
    FILE_MODE_KEEP = -1, /* and 644 for a new file */
    FILE_DEFAULT_MODE = 0644,
};

/* Puts a file of `size` bytes in the place of whatever has that name, but for a folder: whole, or not at all.
 */
int file_write_replace(int folder, const char *name, int64_t mode, int64_t size);

int file_write_replace_main(char **arguments);
int file_write_patch_main(char **arguments);
