/* A small file that a person wrote, however their editor or shell saved it. */
#pragma once

#include "common/base/buffer.h"

/* Appends it as UTF-8 with no byte order mark; -EFBIG past `max_size`, before or after decoding. */
int text_file_decode(struct buffer *text, struct slice saved, size_t max_size, struct error *error);
int text_file_read(struct buffer *text, const char *path, size_t max_size, struct error *error);
