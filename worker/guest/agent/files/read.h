/* FILE_READ. */
#pragma once

#include <stdbool.h>

/* Opens a regular file to read, unless it tells of the agent. Fails as system calls do. */
int file_read_open(const char *path, bool follow);

int file_read_main(char **arguments);
int file_list_main(char **arguments);
