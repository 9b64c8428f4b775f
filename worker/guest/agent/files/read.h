/* FILE_READ and FILE_LIST. */
#pragma once

#include <stdbool.h>

/* Opens a regular file, unless it would expose the agent's program or memory. Fails as system calls do. */
int file_read_open(const char *path, bool follow);

int file_read_main(char **arguments);
int file_list_main(char **arguments);
