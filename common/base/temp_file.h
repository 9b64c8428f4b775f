/* Temporary files, for what must not be held in memory. */
#pragma once

#include "common/base/error.h"
#include "common/base/slice.h"

/* Returns the descriptor of a file without a name. */
int temp_file_open(struct error *error);

/* Writes all of `bytes` to any file. Returns -1 with errno. */
int temp_file_write(int fd, struct slice bytes);
