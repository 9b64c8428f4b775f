/* Reads a small text file, such as a configuration file, through the decoder. */
#pragma once

#include "common/base/buffer.h"

/* These append UTF-8 with no byte-order mark, or return -EFBIG past `max_size`, decoded or not. */
int text_file_decode(struct buffer *text, struct slice saved, size_t max_size, struct error *error);
int text_file_read(struct buffer *text, const char *path, size_t max_size, struct error *error);

/* For a file that is read many times. It refuses a pipe, which would give its text once and then block. */
int text_file_read_regular(struct buffer *text, const char *path, size_t max_size, struct error *error);
