/*
 * The foreground subprocess's input, where all of it is known before the start: a regular file in memory, on
 * no disk of the sandbox. There is at most one, and it counts toward none of the subprocess's limits.
 */
#pragma once

#include "common/base/slice.h"

#include <stdint.h>

/* These two return 0 or a negative errno. */
int stdin_file_create(void);
int stdin_file_append(struct slice bytes);

/* Returns a new read-only descriptor, at the file's start, or -1 with errno. */
int stdin_file_open(void);

/* Frees the file's memory, even if another process keeps it open. Does nothing if there is no file. */
void stdin_file_remove(void);

/* 0 if there is no file. */
int64_t stdin_file_bytes(void);
