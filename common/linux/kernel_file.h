/* The small files of /proc and of cgroups. `folder` is as for openat(). */
#pragma once

#include "common/base/buffer.h"

/* In one write(), as the kernel wants it. */
int kernel_file_write(int folder, const char *name, struct error *error, const char *format, ...)
    PRINTF_LIKE(4, 5);

/* Replaces `text`, whose data is a string afterwards even on failure. */
int kernel_file_read(int folder, const char *name, struct buffer *text, struct error *error);

/* Whether `word` is a whole item of `list`, whose items any of `separators` end. */
bool list_has_word(const char *list, const char *separators, const char *word);
