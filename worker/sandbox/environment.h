/* A program's variables. */
#pragma once

#include "common/base/buffer.h"

#include <stdint.h>

/*
 * Appends NAME=value strings, each with its NUL: the sandbox's own, the image's and then `chosen` (each
 * NULL-terminated, or NULL), with only the last of each name. `cpus` is the sandbox's limit, in thousandths.
 */
void environment_append(struct buffer *strings, int64_t cpus, const char *const *image_env,
                        const char *const *chosen);
