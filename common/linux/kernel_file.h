/* Reads and writes the small files of /proc and of cgroups. `folder` is as for openat(). */
#pragma once

#include "common/base/buffer.h"

/* Uses a single write(), as the kernel requires. */
int kernel_file_write(int folder, const char *name, struct error *error, const char *format, ...)
    PRINTF_LIKE(4, 5);

/* Replaces `text`, whose data is a string afterwards even on failure. */
int kernel_file_read(int folder, const char *name, struct buffer *text, struct error *error);

/* Whether `word` is a whole item of `list`. */
bool kernel_file_has_word(const char *list, const char *separators, const char *word);
